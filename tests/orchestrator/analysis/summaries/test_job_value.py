import pytest

from warpwatch_orchestrator.analysis.summaries.job_value import Measurements, job_values


@pytest.mark.parametrize(
    ("measured", "baseline", "counted"),
    [
        (Measurements(120, "start", [119, 121], [125]), 100, [120, 119, 121]),
        (Measurements(120, "stray", [101]), 100, [101]),
        (Measurements(101, None, [120]), 100, [101]),
        (Measurements(110, "stray", [130], [100]), 100, [100]),
        (Measurements(120, "stray", [118, 100]), None, [100]),
        (Measurements(80, "stray", [82, 100]), None, [100]),
    ],
    ids=["real", "outlier", "outlier in the re-run", "cleared elsewhere", "slow", "fast"],
)
def test_which_measurements_count(measured, baseline, counted):
    assert measured.counted(baseline) == counted


def test_a_rate_follows_its_time_unless_it_is_watched_itself():
    first = {"gpu_time": 4, "wall_time": 9, "throughput": 10, "bandwidth": 10, "workspace": 7}
    counted = {"gpu_time": [4, 2, 1], "wall_time": [9], "bandwidth": [11]}
    assert job_values(first, counted) == first | {"gpu_time": 2, "throughput": 20, "bandwidth": 11}
    collective = job_values({"gpu_time": 4, "bus_bandwidth": 10}, {"gpu_time": [2]})
    assert collective == {"gpu_time": 2, "bus_bandwidth": 20}

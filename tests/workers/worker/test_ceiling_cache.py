import json

from warpwatch_workers.worker.ceiling_cache import CeilingCache, MeasuredCeilings

GPU = {"gpu_uuid": "GPU-1", "power_limit": 700, "driver": "580", "torch": "2.11"}


def ceilings(folder, rate, is_disturbed=False, **changes):
    measured = MeasuredCeilings({"copy": rate}, is_disturbed)
    return CeilingCache(folder, GPU | changes).get(lambda: measured)["copy"]


def let_time_pass(folder, seconds):
    (file,) = (folder / "ceilings").iterdir()
    expires_at, rates = json.loads(file.read_text())
    file.write_text(json.dumps([expires_at - seconds, rates]))


def test_a_later_command_reuses_the_ceilings_of_the_same_gpu_and_software(tmp_path):
    assert [ceilings(tmp_path, 1), ceilings(tmp_path, 2)] == [1, 1]
    assert [ceilings(tmp_path, 3, **{name: "other"}) for name in GPU] == [3] * len(GPU)


def test_old_or_damaged_ceilings_are_measured_again(tmp_path):
    ceilings(tmp_path, 1)
    let_time_pass(tmp_path, 5 * 3600)
    assert ceilings(tmp_path, 2) == 1
    let_time_pass(tmp_path, 2 * 3600)
    assert ceilings(tmp_path, 2) == 2
    next((tmp_path / "ceilings").iterdir()).write_text("")
    assert ceilings(tmp_path, 3) == 3


def test_ceilings_that_another_process_may_have_lowered_are_soon_measured_again(tmp_path):
    assert [ceilings(tmp_path, 1, is_disturbed=True), ceilings(tmp_path, 4)] == [1, 1]
    let_time_pass(tmp_path, 61)
    assert ceilings(tmp_path, 4) == 4


def test_only_an_undisturbed_measurement_lowers_a_ceiling(tmp_path):
    ceilings(tmp_path, 4)
    let_time_pass(tmp_path, 7 * 3600)
    assert ceilings(tmp_path, 1, is_disturbed=True) == 4
    let_time_pass(tmp_path, 61)
    assert ceilings(tmp_path, 3) == 3

import pytest
from judged_jobs import on_both_databases, took

from warpwatch.model.errors import BadInput, NotFound
from warpwatch.model.result import Metric
from warpwatch_orchestrator.app.alerts.thresholds import set_threshold
from warpwatch_orchestrator.spec.alert_requests import ThresholdRequest
from warpwatch_orchestrator.store.projects.thresholds import list_thresholds


def set_percent(nights, project, benchmark, metric, percent):
    request = ThresholdRequest(project=project, benchmark=benchmark, metric=metric, percent=percent)
    set_threshold(nights.database, request, "ada")


def test_a_benchmarks_threshold_wins_over_a_glob_and_a_glob_over_its_projects(nights):
    for benchmark, percent in ((None, 20), ("conv*", 2), ("conv3d", 20)):
        set_percent(nights, "default", benchmark, None, percent)
    names = ("mm", "conv2d", "conv3d")
    nights.quiet(dict.fromkeys(names, 100))
    assert nights.run(dict.fromkeys(names, 110)).alert.benchmarks == ["conv2d"]
    assert nights.series("mm").detectable >= 0.2


@pytest.mark.parametrize(("percent", "less", "more"), [(50, 70, 60), (100, 55, 45), (300, 30, 20)])
def test_a_wide_threshold_hears_of_a_gain_as_of_its_loss(nights, percent, less, more):
    set_percent(nights, "default", None, None, percent)
    usual = {"less": 100, "more": 100}
    nights.quiet(usual, usual, usual)
    gain = nights.run({"less": less, "more": more}).alert
    assert (gain.kind, gain.benchmarks) == ("improvement", ["more"])
    loss = nights.run(usual).alert
    assert (loss.kind, loss.benchmarks) == ("regression", ["more"])


def test_a_threshold_holds_for_its_own_project_alone(nights):
    set_percent(nights, "lax", None, None, 20)
    nights.quiet(100, 110, project="lax")
    nights.quiet(100, project="strict")
    assert nights.run(110, project="strict").alert.project == "strict"


def test_a_threshold_leaves_memory_alone_unless_it_names_it(nights):
    def holding(mebibytes):
        return took(100, metrics={"peak_memory": Metric(mebibytes * 2**20, "B")})

    set_percent(nights, "default", None, None, 50)
    nights.quiet(holding(100))
    assert nights.run(holding(110)).kinds == ["regression"]
    set_percent(nights, "default", None, "peak_memory", 50)
    nights.quiet(holding(130))


@on_both_databases
def test_a_threshold_can_be_replaced_and_removed(nights):
    for percent in (5, 20):
        set_percent(nights, "default", "mm", None, percent)
    assert [found.percent for found in list_thresholds(nights.database, "default")] == [20]
    set_percent(nights, "default", "mm", None, None)
    with pytest.raises(NotFound, match="no threshold is set"):
        set_percent(nights, "default", "mm", None, None)


def test_a_threshold_on_a_metric_that_is_not_watched_is_refused(nights):
    with pytest.raises(BadInput, match='Did you mean "gpu_time"'):
        set_percent(nights, "default", None, "gpu_tim", 5)

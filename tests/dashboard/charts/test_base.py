import altair as alt
from api_records import CELL_KEY, cell, history, record

from warpwatch.model.api.alert import Difference
from warpwatch.model.api.job_values import Rates
from warpwatch.model.api.series_history import EnvironmentChange, PlacedStep
from warpwatch_dashboard.charts.history import history_chart
from warpwatch_dashboard.charts.roofline import roofline_chart
from warpwatch_dashboard.charts.samples import samples_chart
from warpwatch_dashboard.charts.scaling import scaling_chart
from warpwatch_dashboard.viewmodels import grid
from warpwatch_dashboard.viewmodels.grid_axes import Axis


def test_each_chart_is_valid_vega_lite():
    found = history(
        1e-3, {"value": 2e-3, "mark": "stray"}, None, {"value": 1e-3, "low": 0, "high": 1}
    )
    when = {"at": found.points[0].at, "result": 1, "job": 1}
    found.steps.append(record(PlacedStep, when | {"change": 0.1}))
    found.environment_changes.append(EnvironmentChange(**when, differences=[Difference("a", 1, 2)]))
    cells = [cell(1, n=1, m="a"), cell(None, status="error", n=2, m="b"), cell(9, n=64, m="c")]
    entries = grid.entries(cells, "wall_time")
    rates = {"flops": 1e12, "bandwidth": 1e11, "flops_ceiling": 1e13, "bandwidth_ceiling": 1e12}
    rated = [record(Rates, CELL_KEY | rates | {"benchmark": name}) for name in ("mm", "add")]
    for drawing in (
        history_chart({"a": found, "b": found}, "log", marked=(1, "here"), opened=1),
        *(scaling_chart({"a": entries}, Axis((axis,)), "wall_time", "s") for axis in "nm"),
        roofline_chart(rated, "mm"),
        samples_chart("gpu_time", [1e-6, 2e-6], "s"),
    ):
        assert all(drawing.datasets.values())
        alt.LayerChart.validate(drawing.spec())

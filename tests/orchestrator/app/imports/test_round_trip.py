import csv
import io
import json

import format_examples
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from judged_jobs import BROKEN, Nights
from pyarrow import parquet

from warpwatch.model.benchmark_info import PreviousName
from warpwatch.model.errors import BadInput
from warpwatch_orchestrator.app.export_results import export
from warpwatch_orchestrator.app.summaries.series import list_series
from warpwatch_orchestrator.formats import export_writers
from warpwatch_orchestrator.store.imports.export_rows import ExportScope
from warpwatch_orchestrator.store.projects.cell_filter import CellFilter
from warpwatch_orchestrator.store.projects.thresholds import add_threshold
from warpwatch_orchestrator.store.sql.database import open_database
from warpwatch_orchestrator.store.sql.pages import PageRequest


def out(database, form="jsonl", **scope):
    return b"".join(export(database, form, ExportScope(**scope)))


def lines(database, **scope):
    """Less what tells a copy from its original."""
    found = [json.loads(line) for line in out(database, **scope).splitlines()]
    for job in (line["job"] for line in found if "job" in line):
        del job["id"], job["imported"], job["spec"]["project"], job["project"]
    return found


def table(database, **scope):
    return list(csv.DictReader(io.StringIO(out(database, "csv", **scope).decode("utf-8-sig"))))


@pytest.fixture
def empty(tmp_path):
    with open_database(f"sqlite:///{tmp_path}/empty.db") as engine:
        yield engine


def test_real_gpu_results_come_back_whole(database, store_nightly, load, empty):
    store_nightly(database)
    done = load(out(database), into=empty)
    assert done.added > 50
    assert lines(empty) == lines(database)
    assert load(out(database), into=empty).added == 0


def test_a_restored_history_has_the_same_series_and_judges_the_next_night(database, load, empty):
    nights = Nights(database)
    with database.begin() as connection:
        add_threshold(connection, "default", "conv", None, 50)
    for time in (100, 100, 100, 120, 120):
        nights.run({"old n=1": time, "conv": 50, "bad": BROKEN})
    renamed = {"renamed": {"mm": [PreviousName("old")]}}
    nights.run({"mm n=1": 120, "conv": 50}, **renamed)
    load(out(database), into=empty)

    def series(store):
        found, _ = list_series(store, CellFilter(), None, PageRequest())
        return {
            (s.benchmark, s.metric): (
                s.params,
                s.unit,
                s.pinned,
                f"{s.baseline:g} {s.detectable:g}",
            )
            for s in found
        }

    assert lines(empty) == lines(database)
    assert series(empty) == series(database)
    copy = Nights(empty)
    copy.quiet({"mm n=1": 120, "conv": 60}, commit=7, **renamed)
    assert copy.run({"mm n=1": 150, "conv": 50}, **renamed).alert.change == pytest.approx(0.25, 0.1)


TEXT = st.text(st.characters(categories=("L", "N", "P", "S")), min_size=1, max_size=8)
PARAMS = st.dictionaries(
    st.sampled_from(["n", "dtype", "é"]),
    st.one_of(st.integers(), st.floats(-1e9, 1e9), st.booleans(), st.none(), st.text(max_size=5)),
)
ROWS = st.lists(
    st.tuples(
        TEXT,
        PARAMS.map(json.dumps),
        st.floats(1e-9, 1e9),
        st.sampled_from(["s", "us", "GB/s", "TFLOPS", "MiB", "none", "widgets"]),
        st.dates().map(lambda day: f"2026-{day.month:02}-{min(day.day, 28):02}"),
        st.sampled_from(["", "", "", "error", "skipped"]),
    ),
    min_size=1,
    max_size=6,
)
_KEPT = ("benchmark", "params", "device", "metric", "value", "unit", "better", "date", "status")


@settings(
    max_examples=15,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(ROWS)
def test_any_results_survive_each_format_that_can_be_imported(database, load, empty, rows):
    name = f"p{hash(str(rows))}"
    csv.writer(text := io.StringIO()).writerows(
        [("name", "params", "value", "unit", "date", "status"), *rows]
    )
    load(text.getvalue(), device="X", project=name)
    original = table(database, project=name)

    def kept(found):
        return sorted(tuple(row[column] for column in _KEPT) for row in found)

    load(out(database, project=name), into=empty)
    assert lines(empty, project=name) == lines(database, project=name)
    load(out(database, "csv", project=name), into=empty, project=f"csv {name}")
    assert kept(table(empty, project=f"csv {name}")) == kept(original)
    if well := [row for row in original if row["status"] == "ok"]:
        load(out(database, "pytorch-v3", project=name), into=empty, project=f"v3 {name}")
        assert kept(table(empty, project=f"v3 {name}")) == kept(well)


def test_parquet_has_the_csvs_rows_with_types(database, load):
    load(format_examples.TRITONBENCH, format_examples.TABLE, device="X")
    rows = parquet.read_table(io.BytesIO(out(database, "parquet"))).to_pylist()
    assert [str(row["value"] or "") for row in rows] == [r["value"] for r in table(database)]
    assert rows[0]["date"].isoformat() == "2026-01-13T00:00:00+00:00"


def test_parquet_is_streamed_in_row_groups(database, load, monkeypatch):
    load(format_examples.TRITONBENCH, format_examples.TABLE, device="X")
    whole = parquet.read_table(io.BytesIO(out(database, "parquet")))
    monkeypatch.setattr(export_writers, "_PARQUET_GROUP_SIZE", 1)
    parts = list(export(database, "parquet", ExportScope()))
    assert len(parts) > 2 and parquet.read_table(io.BytesIO(b"".join(parts))) == whole


def test_a_spreadsheet_runs_nothing_of_a_csv(database, load):
    load("name,value,unit\n=cmd(),1,ms\n", device="@X")
    ((benchmark, device),) = [(row["benchmark"], row["device"]) for row in table(database)]
    assert (benchmark, device) == ("'=cmd()", "'@X")
    load(out(database, "csv"), project="again")
    assert lines(database, project="again")[-2]["result"]["benchmark"] == "=cmd()"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda found: found[:-1], "cut short"),
        (lambda found: [line.replace(b"0.0015", b"NaN") for line in found], "value is NaN"),
        (lambda found: found[:-3] + found[-1:], "3 results, and 2 are left"),
        (lambda found: [found[0].replace(b"1", b"2"), *found[1:]], "Upgrade warpwatch"),
        (lambda found: found[:1] + found[2:], "line 3: no line before it has the environment"),
        (
            lambda found: [line.replace(b'"ok"', b'"fine"') for line in found],
            "line 4: result.status",
        ),
    ],
)
def test_a_damaged_export_adds_nothing(database, load, empty, spoil, message):
    load(format_examples.TABLE, device="X")
    with pytest.raises(BadInput, match=message):
        load(b"\n".join(spoil(out(database).splitlines())), into=empty)
    assert table(empty) == []


def test_several_long_exports_come_back_whole_unless_the_last_is_damaged(database, load, empty):
    for project, count in (("one", 1100), ("two", 3)):
        rows = "".join(f"mm,{n},{n + 1},ms,2026-01-01\n" for n in range(count))
        load(f"name,n,value,unit,date\n{rows}", device="X", project=project)
    one, two = out(database, project="one"), out(database, project="two")
    with pytest.raises(BadInput, match="cut short"):
        load(one, two.rpartition(b'{"end"')[0], into=empty)
    assert table(empty) == []
    assert load(one, two, into=empty, dry_run=True).added == 1103
    assert load(one, two, into=empty).added == 1103
    assert table(empty) == table(database)


def test_jobs_that_look_alike_all_come_back_and_their_file_still_adds_nothing(
    database, load, empty
):
    source = "name,value,unit,date,commit\n" + "".join(
        f"f,1,ms,2026-01-13,c{n}\n" for n in range(3)
    )
    for value in "12":
        load(source.replace("f,1", f"f,{value}"), device="X")
    assert load(out(database), into=empty).added == 6
    assert load(out(database), source, device="X", into=empty).added == 0


def test_runs_that_were_not_tracked_stay_so_and_projects_are_never_merged(database, load, empty):
    nights = Nights(database)
    nights.quiet(100)
    nights.run(100, branch="try")
    load(out(database, "csv"), into=empty)
    assert {row["purpose"] for row in table(empty)} == {"tracked", "ad hoc"}
    assert out(database, "pytorch-v3").count(b"gpu_time") == 1
    nights.quiet(100, project="other")
    with pytest.raises(BadInput, match="several projects"):
        load(out(database, "csv"), into=empty)

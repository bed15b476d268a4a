"""Explanations of slowdowns that were recorded on a GPU, with the real nvdisasm."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from judged_jobs import BROKEN, ENVIRONMENT, Nights, took
from planted_slowdowns import FIXTURES, planted

from warpwatch.model.errors import BadInput, NotFound
from warpwatch.model.machine_code import MachineCode
from warpwatch.model.profile import Profile
from warpwatch.model.result import Kernel, Metric
from warpwatch.runner.nsight import read_counters
from warpwatch_orchestrator.analysis.kernels.names import brief_name
from warpwatch_orchestrator.app.explanations import explain
from warpwatch_orchestrator.app.export_results import export
from warpwatch_orchestrator.app.imports.file_rows import ImportOptions
from warpwatch_orchestrator.app.imports.import_results import import_files
from warpwatch_orchestrator.formats.files import open_files
from warpwatch_orchestrator.store.imports.export_rows import ExportScope
from warpwatch_orchestrator.store.kernels.profiles import add_profiles
from warpwatch_orchestrator.store.maintenance.prune import prune
from warpwatch_orchestrator.store.sql.database import open_database, write_transaction


def store(database, *results):
    """Stores each result as a job, so that their ids are 1, 2 and so on."""
    nights = Nights(database)
    for result in results:
        job = nights.measure(replace(result, environment=result.environment or ENVIRONMENT))
        job.accept_machine_code(result.machine_code)
        job.finish("cancelled", "interrupted")


def explained(database, before, after):
    store(database, before, after)
    return explain.explain_results(database, 1, 2)


def add_recorded_profiles(database):
    tables = ((FIXTURES / f"ncu-{side}.csv").read_text() for side in ("before", "after"))
    profiles = tuple(Profile(read_counters(table.splitlines())) for table in tables)
    with write_transaction(database) as connection:
        add_profiles(connection, 1, 2, profiles)


@pytest.fixture
def sqlite(tmp_path):
    with open_database(f"sqlite:///{tmp_path}/sqlite.db") as database:
        yield database


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("register_spills", "32.3 µs to 165 µs and its code changed: it now spills 712 bytes"),
        ("lost_vectorisation", ": its 128-bit loads and stores were replaced by 8-bit ones"),
        ("lost_tensor_cores", ": it no longer uses tensor cores"),
        ("num_warps", ": its blocks have 32 warps instead of 4"),
        ("autotune_config", ": the autotuner chose another config (block 2048 → 128)"),
        ("bank_conflicts", ": its shared memory went from 4,224 to 4,096 bytes."),
        ("ptx_fallback", "The call now runs from PTX"),
        ("extra_copy", "An extra copy runs: `elementwise_kernel<direct_copy_kernel_cuda>` takes"),
        ("library_algorithm", "Another kernel runs: `fmha_cutlassF_bf16_aligned_64x64_rf_sm80`"),
        ("other_argument", "with the same code: its scalar arguments differ."),
        ("other_data", "with identical code, launch and scalar arguments, which points to the"),
    ],
)
def test_the_first_sentence_names_what_was_planted(sqlite, name, cause):
    diff = explained(sqlite, *planted()[name])
    assert cause in diff.sentences[0] and diff.notes == []


def test_counters_show_bank_conflicts_and_the_sass_shows_the_rows_length(database):
    store(database, *planted()["bank_conflicts"])
    add_recorded_profiles(database)
    diff = explain.explain_results(database, 1, 2)
    assert ": its shared memory bank conflicts went from 92,253 to 16,472,916" in diff.sentences[0]
    assert "short scoreboard stalls went from 3.0% to 34%" in diff.sentences[1]
    assert "traffic" not in diff.sentences[1]
    assert "-IMAD R, R, 0x84, R\n+IMAD R, R, 0x80, R" in diff.kernels[0].sass


def test_counters_show_the_traffic_that_other_data_causes(sqlite):
    store(sqlite, *planted()["other_data"])
    add_recorded_profiles(sqlite)
    assert (
        "L2 traffic went from 122 MiB to 271 MiB"
        in explain.explain_results(sqlite, 1, 2).sentences[1]
    )


def test_a_speed_up_is_explained_by_what_went_away(sqlite):
    diff = explained(sqlite, *planted()["register_spills"][::-1])
    assert "its code changed: it no longer spills" in diff.sentences[0]


def test_equal_results_have_no_difference(sqlite):
    before = planted()["num_warps"][0]
    (sentence,) = explained(sqlite, before, before).sentences
    assert sentence.startswith("No difference found")


def test_time_that_is_added_on_the_host_is_not_blamed_on_a_kernel(sqlite):
    before = planted()["num_warps"][0]
    after = replace(before, metrics=before.metrics | {"wall_time": Metric(9e-4, "s")})
    host, gpu = explained(sqlite, before, after).sentences
    assert host.startswith("Most of the change is on the host") and host.endswith("to 900 µs.")
    assert gpu == "No difference found in the kernels' code, launches or times."


def test_a_large_change_on_the_host_comes_before_a_small_one_on_the_gpu(sqlite):
    before, after = (
        took(gpu, wall, kernels=[Kernel("k", 1, gpu * 1e-6)]) for gpu, wall in ((2, 20), (2.2, 200))
    )
    assert explained(sqlite, before, after).sentences[0].startswith("Most of the change is on")


def test_a_slowdown_that_is_spread_over_many_kernels_is_not_called_no_difference(sqlite):
    before, after = (
        took(100 * time, kernels=[Kernel(f"k{n}", 1, time * 1e-6, code="aa") for n in range(100)])
        for time in (1, 1.2)
    )
    (sentence,) = explained(sqlite, before, after).sentences
    assert sentence.startswith("The same 100 kernels together went from 100 µs to 120 µs with")


def test_a_fused_kernel_that_became_many_is_summed_up_first(sqlite):
    gemv = "std::enable_if<!(false), void>::type internal::gemvx::kernel<int, float>(Params<int>)"
    many = [Kernel(name, 1, 1e-4) for name in (gemv, "exp", "sum", "divide")]
    diff = explained(sqlite, took(80, kernels=[Kernel("fused", 1, 8e-5)]), took(400, kernels=many))
    assert diff.sentences[0] == (
        "The call launches other kernels: 4 new kernels added 400 µs, "
        "and 1 former kernel took 80.0 µs."
    )
    assert brief_name(gemv) == "kernel"


def test_kernels_without_recorded_code_are_not_called_identical(sqlite):
    before, after = planted()["other_data"]
    bare = [replace(k, code=None, launches_hash=None) for k in before.kernels]
    diff = explained(sqlite, replace(before, kernels=bare), after)
    assert diff.sentences == ["`gather_kernel` went from 18.8 µs to 47.9 µs."]
    assert diff.notes == ["The earlier result lacks some machine code: it was not recorded."]


def test_results_without_kernels_get_their_values_statuses_and_environments(sqlite):
    store(sqlite, took(100), took(130, environment=ENVIRONMENT | {"torch": "2.12.0"}), BROKEN)
    assert explain.explain_results(sqlite, 1, 2).sentences == [
        "gpu_time went from 100 µs to 130 µs (+30%).",
        "The environment differs: torch: 2.11.0 → 2.12.0.",
    ]
    failed = explain.explain_results(sqlite, 1, 3).sentences
    assert failed == ["Result 3 has no time: error: RuntimeError: no engine."]
    for missing in (9, 10**30):
        with pytest.raises(NotFound, match=f"there is no result {missing}"):
            explain.explain_results(sqlite, 1, missing)


def test_pruned_code_leaves_the_facts_that_results_hold(database):
    store(database, *planted()["register_spills"])
    now = datetime.now(UTC)
    assert prune(database, now - timedelta(hours=1), dry_run=False).kernels == 0
    assert [prune(database, now, dry_run=dry).kernels for dry in (True, False, False)] == [2, 2, 0]
    diff = explain.explain_results(database, 1, 2)
    assert "it now spills" in diff.sentences[0] and diff.kernels[0].sass is None
    assert diff.notes == ["Some machine code has been pruned, or was too large to store."]


def test_code_that_nvdisasm_cannot_read_gives_a_note(sqlite):
    before, after = planted()["register_spills"]
    garbage = dict.fromkeys(after.machine_code, MachineCode.of("sm_90", b"\xff" * 64))
    diff = explained(sqlite, before, replace(after, machine_code=garbage))
    assert diff.notes == [
        "The instructions are not compared: nvdisasm cannot read this code for sm_90."
    ]


def test_an_export_keeps_the_code_once_and_damaged_code_is_refused(database, sqlite, tmp_path):
    before, after = planted()["num_warps"]
    store(database, before, after, after)
    (path := tmp_path / "all.jsonl").write_bytes(b"".join(export(database, "jsonl", ExportScope())))
    lines = path.read_text().splitlines()
    assert sum("machine_code" in json.loads(line) for line in lines) == 2
    imported = import_files(sqlite, open_files(path, path.name), ImportOptions())
    assert imported.added == imported.jobs_added == 3
    assert explain.explain_results(sqlite, 1, 2) == explain.explain_results(database, 1, 2)

    path.write_text(path.read_text().replace('"compressed": "eJ', '"compressed": "AA'))
    with pytest.raises(BadInput, match=r"line \d+: the machine code cannot be read"):
        import_files(sqlite, open_files(path, path.name), ImportOptions())

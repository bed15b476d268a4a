"""The store and the reports, on what `builtin:nightly` gave on an H100."""

import io
import json
import re

from rich.console import Console

from warpwatch.model.result import Kernel, has_failed
from warpwatch_orchestrator.render.job import print_job
from warpwatch_orchestrator.render.job_document import job_document
from warpwatch_orchestrator.store.results.result_queries import read_job_report
from warpwatch_orchestrator.store.sql.database import open_database


def stored(url, store_nightly):
    with open_database(url) as database:
        return read_job_report(database, store_nightly(database))


def test_real_results_come_back_whole(database_url, nightly, store_nightly):
    report = stored(database_url, store_nightly)
    document = json.loads(json.dumps(job_document(report), default=vars))
    for given, found in zip(nightly["results"], document["results"], strict=True):
        facts = nightly["environments"][given["environment"]]
        assert document["environments"][found["environment"]] == facts
        of_the_store = dict.fromkeys(["measured_at", "purpose", "id", "job", "calibration"])
        newer = {"extra_info": {}, "no_machine_code": None, "ranks": []}
        kernels = {"kernels": [vars(Kernel(**kernel)) for kernel in given["kernels"]]}
        assert found | of_the_store == newer | given | kernels | of_the_store
    assert not any(map(has_failed, report.results))
    (sizes,) = [w for w in document["warnings"] if "distinct sizes" in w["message"]]
    assert (sizes["count"], sizes["benchmarks"]) == (2, ["dynamic-shapes.mlp"])


def test_the_table_and_its_details_show_each_diagnosis(tmp_path, store_nightly):
    console = Console(file=io.StringIO(), width=160)
    print_job(console, stored(f"sqlite:///{tmp_path}/store.db", store_nightly), details=True)
    text = console.file.getvalue()
    for pattern in [
        r"known failure \(2 cells of fp8-gemm.matmul\): .* host copy: .*kernels/tma.py:\d+",
        r"break-even +190 calls +16,747 calls",
        r"default ─+ +cudnn-v7 ─+ +heuristic-b ─+",
        r"workspace +4.50 GiB",
        r"\(2 cells of conv.forward, conv.backward\): a convolution fell off cuDNN",
        r"_matmul: sm_90a, 197 registers, 0 B spilled, 144 KiB shared",
        r"775 TFLOP/s +97%",
        r"102× void ampere_lstm",
    ]:
        assert re.search(pattern, text), pattern

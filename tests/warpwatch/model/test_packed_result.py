import pickle
from dataclasses import fields

from warpwatch.model.findings import Compilation, Findings, TritonKernel
from warpwatch.model.machine_code import MachineCode
from warpwatch.model.packed_result import pack, unpack
from warpwatch.model.profile import Profile
from warpwatch.model.result import Kernel, Metric, Result, TritonConfig

FULL = Result(
    "error",
    "µ\0",
    ["drifting"],
    "cupti",
    checked=True,
    disturbed=True,
    metrics={"gpu_time": Metric(6.3e-06, "s", 0.002), "rate": Metric(2.0, "B/s", None, "higher")},
    kernels=[Kernel("add", 2, 3.1e-06, "ab", [1, 2, 3]), Kernel("Memset", 1, 1e-06)],
    triton_configs=[TritonConfig("mm", "(64,)", {"num_warps": 4})],
    samples={"gpu_time": [6.3e-06, 6.332e-06]},
    environment={"gpu_uuid": "GPU-a", "flags": {"tf32": False}},
    log="hello",
    files={"out.csv": "eJw="},
    machine_code={"ab": MachineCode.of("sm_90", b"code")},
    profile=Profile({"add": {"dram_bytes": 1.0}}),
    xfail="known",
    compilation=Compilation(True, ["size"], [], []),
    triton_kernels=[TritonKernel("mm", "sm_90a", 149, 0, 40960)],
)


def test_a_result_is_the_same_after_it_is_packed_and_unpacked():
    own_fields = {f.name for f in fields(Result)} - {f.name for f in fields(Findings)}
    assert all(getattr(FULL, name) for name in own_fields)  # A new field must be packed too.
    for result in (FULL, Result("ok")):
        assert unpack(pickle.loads(pickle.dumps(pack(result)))) == result


def test_a_report_carries_a_repeated_environment_once():
    assert pickle.dumps([pack(FULL), pack(FULL)]).count(b"gpu_uuid") == 1

import os
from dataclasses import replace

import pytest
from planted_slowdowns import install_mock_ncu

from warpwatch.model.profile import ProfileRequest

REFUSAL = "==ERROR== ERR_NVGPUCTRPERM - The user does not have permission"


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ({"PATH": "", "CUDA_HOME": "/none"}, "ncu is not installed on the worker"),
        ({"NCU_ERROR": REFUSAL}, "the worker's user may not read the GPU's counters"),
        ({"NCU_ERROR": "==ERROR== No driver.\n==ERROR== More"}, "ncu failed: No driver"),
    ],
)
def test_a_profile_that_is_not_possible_says_why_in_one_line(cpu, write, tmp_path, env, reason):
    install_mock_ncu(tmp_path / "bin")
    batch = cpu.batch(write("bench.py", "@ww.benchmark()\ndef nothing():\n    return int"))
    variant = replace(batch.variant, env={"PATH": f"{tmp_path / 'bin'}:{os.defpath}"} | env)
    (result,) = cpu.run_batch(
        replace(batch, variant=variant, profile=ProfileRequest(["k"], []))
    ).values()
    assert result.reason.startswith(reason) and "\n" not in result.reason and not result.profile

import re

import pytest
import torch

from warpwatch.compat import torch_internals
from warpwatch.compat.patches import after_each_call
from warpwatch.compat.private_api import MissingPrivateApi

VERSION = re.escape(f"torch {torch.__version__} lacks")


def test_a_missing_function_is_an_error_that_names_it_and_the_version(monkeypatch):
    monkeypatch.delattr(torch._C._autograd, "_profiler_enabled")
    with pytest.raises(MissingPrivateApi, match=f"{VERSION}.*_profiler_enabled"):
        torch_internals.is_profiler_enabled()


def test_a_method_that_cannot_be_observed_is_a_warning():
    with (
        pytest.warns(UserWarning, match=f"{VERSION}.*Linear.renamed"),
        after_each_call(torch.nn.Linear, "renamed", print),
    ):
        pass


def test_kernel_names_stay_mangled_if_torch_cannot_demangle_them(monkeypatch):
    assert torch_internals.kernel_name("_Z3addPf") == "add(float*)"
    monkeypatch.delattr(torch._C, "_demangle")
    assert torch_internals.kernel_name("_Z3subPf") == "_Z3subPf"

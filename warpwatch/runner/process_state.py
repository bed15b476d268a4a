"""Keeps cells from affecting each other through the process's global state or compile caches."""

import gc
import os
import shutil
import sys
from contextlib import suppress

import torch

from warpwatch.checks.threads import python_threads
from warpwatch.compat import dynamo
from warpwatch.compat.torch_internals import clear_cublas_workspaces
from warpwatch.devices import cuda_driver
from warpwatch.environment.flags import read_flags, write_flags
from warpwatch.model.batch import Batch
from warpwatch.model.json_values import json_digest
from warpwatch.ranks.process_group import has_process_group


class ProcessState:
    """The global state of the process just after the benchmark file was imported."""

    def __init__(self) -> None:
        self._flags, self._environ, self._directory = read_flags(), dict(os.environ), os.getcwd()
        self._dtype, self._gradients = torch.get_default_dtype(), torch.is_grad_enabled()
        self._unrestorable = _unrestorable_state()
        # After a freeze, a collection between cells scans only the objects that the cell created.
        gc.freeze()

    def restore(self) -> bool:
        """Returns False if a change cannot be undone. The process must then be replaced."""
        dynamo.reset_if_imported()  # Otherwise the next cell's shape would be compiled as dynamic.
        gc.collect()
        gc.freeze()
        if torch.cuda.is_initialized():
            clear_cublas_workspaces()
            torch.cuda.empty_cache()
            cuda_driver.release_persisting_lines()
        torch.set_default_dtype(self._dtype)
        torch.set_grad_enabled(self._gradients)
        os.chdir(self._directory)
        if os.environ != self._environ:
            os.environ.clear()
            os.environ.update(self._environ)
        if read_flags() != self._flags:
            with suppress(RuntimeError):
                write_flags(self._flags)
            if read_flags() != self._flags:
                return False
        return _unrestorable_state() == self._unrestorable


def _unrestorable_state() -> tuple[object, ...]:
    """Returns the settings that `restore` can only compare."""
    return (
        len(python_threads()),
        torch.get_default_device(),
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cuda"),
        torch.is_autocast_enabled("cpu"),
        torch.is_anomaly_enabled(),
        sys.float_info.min / 2 == 0,  # True while denormals are flushed.
        dynamo.changed_settings(),
        has_process_group(),
        cuda_driver.context_settings() if torch.cuda.is_initialized() else None,
    )


def isolate_compile_caches(batch: Batch, position: int, rank: int) -> None:
    """Prepares a child that runs only this cell. Call it before the benchmark file is imported.

    With its own caches, the cell's compile time and the configs that Inductor's autotuner picks do
    not depend on earlier cells. The next run of the same cell finds the same caches.
    """
    name = f"warpwatch-cell-{json_digest([vars(batch.cells[position]), vars(batch.variant)], 16)}"
    if rank:  # Ranks compile at the same time, and one must not find or remove another's files.
        name += f"-rank-{rank}"
    parents = {"TORCHINDUCTOR_CACHE_DIR": dynamo.inductor_cache_folder()}
    if triton_cache := os.environ.get("TRITON_CACHE_DIR"):
        parents["TRITON_CACHE_DIR"] = triton_cache
    for variable, parent in parents.items():
        os.environ[variable] = os.path.join(parent, name)
        if position in batch.uncached:
            shutil.rmtree(os.environ[variable], ignore_errors=True)
    dynamo.prepare_for_timed_compile()

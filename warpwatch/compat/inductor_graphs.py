"""Makes code that was compiled with `mode="reduce-overhead"` launch its kernels one by one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_MODULE = "torch._inductor.cudagraph_trees"


def has_inductor_graphs() -> bool:
    """True if Inductor may have recorded graphs, and has the private API for bypassing them."""
    return hasattr(getattr(sys.modules.get(_MODULE), "CUDAGraphTreeManager", None), "_run")


@contextmanager
def inductor_graphs_bypassed() -> Iterator[None]:
    """In the block, Inductor runs the code that its CUDA graphs were recorded from."""

    def run_without_graph(manager: Any, inputs: list[Any], function_id: Any) -> Any:
        return manager.ids_to_funcs[function_id].model(inputs)

    manager_class = sys.modules[_MODULE].CUDAGraphTreeManager
    original = manager_class._run
    manager_class._run = run_without_graph
    try:
        yield
    finally:
        manager_class._run = original

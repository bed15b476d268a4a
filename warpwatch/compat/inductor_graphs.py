"""Makes code that was compiled with `mode="reduce-overhead"` launch its kernels one by one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .private_api import private_api


@contextmanager
def inductor_graphs_bypassed() -> Iterator[None]:
    """In the block, Inductor runs the code that its CUDA graphs were recorded from."""
    if not (trees := sys.modules.get("torch._inductor.cudagraph_trees")):
        yield
        return

    def run_without_graph(manager: Any, inputs: list[Any], function_id: Any) -> Any:
        return manager.ids_to_funcs[function_id].model(inputs)

    with private_api("torch"):
        original = trees.CUDAGraphTreeManager._run
    trees.CUDAGraphTreeManager._run = run_without_graph
    try:
        yield
    finally:
        trees.CUDAGraphTreeManager._run = original

import functools
import os

import torch
from spinning import spinner

import warpwatch as ww
from warpwatch.graphs import while_node
from warpwatch.suites import rnnt_decode

if "OLDER_DRIVER" in os.environ:
    # Replacing `cuda_driver.version` would make the cells implausible.
    why_unsupported = while_node.why_while_node_is_unsupported
    while_node.why_while_node_is_unsupported = lambda _, cooperative: why_unsupported(
        os.environ["OLDER_DRIVER"], cooperative=cooperative
    )
    ww.benchmark(
        axes={
            "batch": [1, 16],
            "hidden": [640],
            "frames": [8],
            "provider": ["eager", "host-loop", "while-node"],
        },
        modes=["eager"],
    )(rnnt_decode.greedy)
else:

    def counted(rounds, body):
        step, limit = torch.zeros((), device="cuda"), torch.tensor(rounds, device="cuda")

        def call():
            step.zero_()
            ww.while_loop(lambda: step < limit, lambda: (body(), step.add_(1)))
            return step + 0

        return call

    @ww.benchmark(axes={"rounds": [0, 7]})
    def spinning(rounds):
        return ww.Case(counted(rounds, spinner(100)), reference=lambda: torch.tensor(rounds + 0.0))

    @ww.benchmark(modes=["cudagraph"])
    def nested():
        return counted(3, counted(2, spinner(100)))

    @functools.cache
    def kept_graph():
        call, graph = counted(7, spinner(100)), torch.cuda.CUDAGraph()
        call()
        with torch.cuda.graph(graph):
            call()
        return call, graph

    @ww.benchmark(modes=["eager"])
    def made_before_cupti():
        return kept_graph()[1].replay

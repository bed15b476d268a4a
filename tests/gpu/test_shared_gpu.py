"""A cluster with one real GPU, which warpwatch shares with another Ray job."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pynvml
import pytest
from processes import Command, Daemon, free_port, wait_for

from warpwatch_workers.cluster import ray_settings

pytestmark = pytest.mark.gpu

TOKEN = "0123456789abcdef" * 4
SOURCE = """
import torch, warpwatch as ww

@ww.benchmark(gpus=[1, 2], modes=["eager"])
def add(device):
    x = torch.randn(2**20, device=device)
    return ww.Case(torch.add, args=(x, x), reference=lambda a, b: a + b)
"""
HOLDS_THE_GPU = """
import sys
from warpwatch_workers.cluster import nodes

class Trainer:
    def start(self): ...

with nodes.driver(nodes.parse_address(sys.argv[1]), 20, lambda: False):
    import ray  # Only now are its variables set.
    trainer = ray.remote(num_cpus=0, num_gpus=1)(Trainer).remote()
    ray.get(trainer.start.remote())
    print("holding", flush=True)
    sys.stdin.read()
"""


def test_the_gpu_is_used_only_while_it_is_reserved(tmp_path):
    address, gpu = f"127.0.0.1:{(port := free_port())}", os.environ.get("CUDA_VISIBLE_DEVICES", "0")
    token = ray_settings.with_token(TOKEN)
    on_cluster = token | {"WARPWATCH_RAY": address, "WARPWATCH_IDLE_SECONDS": "1"}

    def other_job():
        command = [sys.executable, "-c", HOLDS_THE_GPU, address]
        job = subprocess.Popen(command, env=os.environ | token, stdin=-1, stdout=-1, text=True)
        assert "holding\n" in job.stdout
        return job

    with ExitStack() as stack:
        stack.enter_context(Daemon(tmp_path / "head", "head", "--port", port, **token))
        arguments = ("worker", "--head", address, "--gpus", 1)
        node = Daemon(tmp_path / "node", *arguments, CUDA_VISIBLE_DEVICES=gpu, **token)
        stack.enter_context(node)
        wait_for(lambda: node.events("joined"))
        pynvml.nvmlInit()
        card, used = pynvml.nvmlDeviceGetHandleByIndex(0), set()
        with other_job():
            before = pynvml.nvmlDeviceGetMemoryInfo(card).used
            server = Daemon(tmp_path / "server", "serve", "--port", 0, **on_cluster)
            client = stack.enter_context(stack.enter_context(server).client())
            job = client.submit({"benchmarks": ["b.py"], "files": {"b.py": SOURCE}})["id"]

            def is_waiting():
                used.add(pynvml.nvmlDeviceGetMemoryInfo(card).used)
                return "another Ray job" in (client.job(job)["waiting"] or "")

            wait_for(is_waiting)
        assert max(used) - before < 50 * 2**20  # Listing the GPU made no CUDA context.
        client.wait(job, timeout=200)
        one, two = client.results(job)
        assert (one["status"], one["timer"], two["status"]) == ("ok", "cupti", "skipped")
        with other_job():  # It waits until the GPU has been released.
            pass

        (tmp_path / "b.py").write_text(SOURCE)
        report = Command(tmp_path).json("run", "b.py", **on_cluster)
        assert [(r["device"], r["status"]) for r in report["results"]] == [
            (one["device"], "ok"),
            (one["device"], "skipped"),
        ]

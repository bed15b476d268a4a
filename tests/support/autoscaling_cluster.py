"""A Ray cluster with Ray's own autoscaler, whose fake node provider starts nodes on this machine.

Ray's `AutoscalingCluster` is not used, because it stops every Ray process on the machine.

The nodes offer GPUs that do not exist. Their workers are made to report such GPUs, and their cells
run on the CPU. Everything else is real: reservations, actors, runners and the autoscaler.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
from processes import free_port, is_alive, wait_for

from warpwatch_workers.cluster import ray_settings

_HEAD_ID = "f" * 51 + "00000"
_TOKEN = "0123456789abcdef" * 4

_PRETEND_GPUS = """
import json, os, sys

def pretend(runner_class):
    start, describe = runner_class.__init__, runner_class.describe

    def start_and_remember(self, environ, *arguments):
        self.visible = environ.get("CUDA_VISIBLE_DEVICES")
        start(self, environ, *arguments)

    def describe_gpus(self, **options):
        machine = describe(self, **options)
        count = json.loads(os.environ["TEST_GPUS"]).get(os.environ["RAY_NODE_TYPE_NAME"], 0)
        ids = range(count) if self.visible is None else filter(None, self.visible.split(","))
        model = "NVIDIA " + os.environ["RAY_NODE_TYPE_NAME"].partition("-")[0]
        node = os.environ["TEST_CLUSTER"] + "-" + os.environ["RAY_CLOUD_INSTANCE_ID"][-3:]
        cpu = machine["environments"][0]
        gpus = [cpu | {"gpu": model, "gpu_uuid": f"GPU-{node}-{id}"} for id in ids]
        return machine | {"environments": gpus or [cpu]}

    runner_class.__init__, runner_class.describe = start_and_remember, describe_gpus

class Finder:
    def find_spec(self, name, *_):
        if name == "warpwatch_workers.worker.runner_pool":
            from warpwatch_workers.worker.runner_process import RunnerProcess
            pretend(RunnerProcess)

sys.meta_path.insert(0, Finder())
"""

# Ray's API server would report to Ray's makers.
_START_HEAD = """
import sys, ray._private.node, ray.scripts.scripts
ray._private.node.Node.start_api_server = lambda *_, **__: None
ray.scripts.scripts.start(sys.argv[1:])
"""

# For each line of its input, it takes or releases a GPU, or pre-empts a node.
_OTHER_JOB = """
import json, sys, ray
from ray.core.generated.autoscaler_pb2 import DRAIN_NODE_REASON_PREEMPTION

ray.init(sys.argv[1], logging_level="ERROR", log_to_driver=False)

@ray.remote(num_cpus=0, num_gpus=1)
class Trainer:
    def gpu(self):
        return ray.get_runtime_context().get_node_id()[-3:] + "-" + str(ray.get_gpu_ids()[0])

trainers = {}
for line in sys.stdin:
    command, argument = line.split()
    if command == "take":
        trainer = Trainer.options(accelerator_type=argument).remote()
        answer = ray.get(trainer.gpu.remote())
        trainers[answer] = trainer
    elif command == "release":
        answer = ray.kill(trainers.pop(argument))
    elif command == "free":
        answer = ray.available_resources().get(argument, 0)
    elif command == "preempt":
        (node,) = (node["NodeID"] for node in ray.nodes() if node["NodeID"].endswith(argument))
        client = ray._raylet.GcsClient(address=sys.argv[1])
        answer = client.drain_node(node, DRAIN_NODE_REASON_PREEMPTION, "spot", 1)
    print("answer:", json.dumps(answer), flush=True)
"""


class AutoscalingCluster:
    """It starts with only a head. A node group's name starts with its accelerator type."""

    def __init__(self, groups, idle_seconds):
        """`groups` has the number of GPUs in a node, and the most nodes, by each group's name."""
        self.folder = Path(tempfile.mkdtemp(dir="/tmp"))  # A socket's path must be short.
        self.address = f"127.0.0.1:{free_port()}"
        self._groups, self._idle_seconds = groups, idle_seconds
        (self.folder / "sitecustomize.py").write_text(_PRETEND_GPUS)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "WARPWATCH"))}
        inherited.pop("CUDA_VISIBLE_DEVICES", None)
        self.variables = {"WARPWATCH_RAY": self.address, "RAY_AUTH_TOKEN": _TOKEN}
        """What a warpwatch command needs to use this cluster."""
        self._environ = {
            **inherited,
            **ray_settings.ALWAYS,
            **ray_settings.ON_LOOPBACK,
            **ray_settings.with_token(_TOKEN),
            **ray_settings.create_private_home(str(self.folder)),
            "TEST_CLUSTER": self.folder.name,
        }

    def __enter__(self):
        (self.folder / "cluster.json").write_text(json.dumps(self._config()))
        options = {
            "port": self.address.partition(":")[2],
            "autoscaling-config": self.folder / "cluster.json",
            "temp-dir": self.folder,
            "num-cpus": 0,
            "num-gpus": 0,
            "include-dashboard": "false",
            "object-store-memory": ray_settings.OBJECT_STORE_BYTES,
            "min-worker-port": 0,
            "max-worker-port": 0,
            "dashboard-agent-listen-port": 0,
        }
        environ = self._environ | {
            "PYTHONPATH": str(self.folder),
            "TEST_GPUS": json.dumps({name: gpus for name, (gpus, _) in self._groups.items()}),
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "AUTOSCALER_METRIC_PORT": str(free_port()),
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": "1",
            "RAY_CLOUD_INSTANCE_ID": _HEAD_ID,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": _HEAD_ID,
            "RAY_NODE_TYPE_NAME": "ray.head.default",
        }
        flags = [f"--{name}={value}" for name, value in options.items()]
        with (self.folder / "log").open("w") as log:
            self._head = psutil.Popen(
                [sys.executable, "-c", _START_HEAD, "--head", "--block", *flags],
                env=environ,
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )
        wait_for((self.folder / "ray_current_cluster").exists)
        self._other_job = subprocess.Popen(
            [sys.executable, "-c", _OTHER_JOB, self.address],
            env=self._environ | {"RAY_TMPDIR": str(self.folder)},
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return self

    def __exit__(self, *_):
        self._other_job.kill()
        self._other_job.communicate()
        while processes := self.processes():
            _kill(processes)
        self._head.wait()
        shutil.rmtree(self.folder)

    def processes(self):
        """Returns the live processes that it started, which it finds by a variable."""
        everyone = psutil.process_iter(["environ"])
        name = self.folder.name
        return [p for p in everyone if (p.info["environ"] or {}).get("TEST_CLUSTER") == name]

    def nodes(self):
        """Returns the group of each worker node that is running, by the end of the node's id."""
        raylets = {}
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                if process.name() == "raylet" and is_alive(process):
                    variables = process.environ()
                    raylets[variables["RAY_CLOUD_INSTANCE_ID"]] = variables["RAY_NODE_TYPE_NAME"]
        return {node[-3:]: group for node, group in raylets.items() if node != _HEAD_ID}

    def preempt(self, node):
        """Announces the end of a node, as a cloud provider does, and then kills it."""
        self.other_job("preempt", node)
        everyone = psutil.process_iter(["environ"])
        variables = ((process, process.info["environ"] or {}) for process in everyone)
        for process, environ in variables:
            is_ours = environ.get("TEST_CLUSTER") == self.folder.name
            if is_ours and environ.get("RAY_CLOUD_INSTANCE_ID", "").endswith(node):
                _kill([process] if process.name() == "raylet" else [])

    def other_job(self, command, argument):
        """Makes another Ray job `take` or `release` a GPU, or count what is `free`."""
        print(command, argument, file=self._other_job.stdin, flush=True)
        answer = next(line for line in self._other_job.stdout if line.startswith("answer:"))
        return json.loads(answer.removeprefix("answer:"))

    def _config(self):
        def group(resources, max_nodes):
            return {"resources": resources, "node_config": {}, "max_workers": max_nodes}

        groups = {"ray.head.default": group({"CPU": 0}, 0)}
        for name, (gpus, max_nodes) in self._groups.items():
            resources = {"GPU": gpus, f"accelerator_type:{name.partition('-')[0]}": 1}
            memory = {"object_store_memory": ray_settings.OBJECT_STORE_BYTES}
            groups[name] = group(resources | memory, max_nodes)
        # Ray's wheel lacks the default settings of the type `fake_multinode`, so they are all here.
        provider = {
            "type": "external",
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "gcs_address": self.address,
            "head_node_id": _HEAD_ID,
            "launch_multiple": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        }
        commands = ["initialization", "setup", "head_setup", "worker_setup"]
        commands += ["head_start_ray", "worker_start_ray"]
        return {
            "cluster_name": "tests",
            "max_workers": sum(max_nodes for _, max_nodes in self._groups.values()),
            "idle_timeout_minutes": self._idle_seconds / 60,
            "provider": provider,
            "available_node_types": groups,
            "head_node_type": "ray.head.default",
            "file_mounts": {},
            "cluster_synced_files": [],
            **{f"{name}_commands": [] for name in commands},
        }


def _kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()

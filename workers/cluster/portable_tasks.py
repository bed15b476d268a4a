"""The code that Ray must run on any node, even one with another version of warpwatch or none.

Ray sends this module's code instead of its name. So it imports no part of warpwatch.
"""

import hashlib
import importlib.util
import sys
import threading
from pathlib import Path

import ray

# The packages that run on a node. They exchange pickled records with the dispatcher, and they
# measure, so any difference in their code can make a result wrong.
_PACKAGES = ("warpwatch", "warpwatch_workers")

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])


def installed_build(_environ: object = None) -> str | None:
    """Returns a hash of this machine's warpwatch code, or None if warpwatch is not installed."""
    digest = hashlib.sha256()
    for package in _PACKAGES:
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            return None
        for path in sorted(Path(spec.origin).parent.rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:8]


class GpuHolder:
    """An actor that does nothing. While it lives, Ray gives its GPUs to no other job."""

    def granted_gpus(self) -> tuple[str, list[str]]:
        """Returns Ray's ids of its node and of its GPUs."""
        return ray.get_runtime_context().get_node_id(), [str(gpu) for gpu in ray.get_gpu_ids()]

    def wait_forever(self) -> None:
        """The call ends only when the actor dies, so it tells the caller of that."""
        threading.Event().wait()

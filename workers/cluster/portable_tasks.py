"""The Ray tasks that must run on any node, even one with another version of warpwatch or none.

Ray sends their code instead of their names. So this module imports no part of warpwatch.
"""

import hashlib
import importlib.util
import sys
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


def granted_gpus() -> tuple[str, list[str]]:
    """Returns the id of this task's node, and of the GPUs that Ray has given to the task."""
    return ray.get_runtime_context().get_node_id(), [str(gpu) for gpu in ray.get_gpu_ids()]

"""A private Ray for one process. It uses only loopback, and ignores any other Ray on the host."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil

from warpwatch_workers.workspaces.user_environment import replace_environ, without_service_settings

from . import ray_internals, ray_settings
from .ray_folder import ray_folder


@contextmanager
def embedded_ray(workers: int, meanwhile: Callable[[], object] | None = None) -> Iterator[None]:
    """Starts Ray and connects to it.

    Ray is told of no GPUs, so that it can start before they are known. `Fleet` assigns them.
    `meanwhile` is called while the node starts, with Ray's variables and working directory.
    """
    with ray_folder() as folder:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
        token = ray_settings.with_token(secrets.token_hex(32))
        settings = ray_settings.ALWAYS | ray_settings.ON_LOOPBACK | ray_settings.EMBEDDED | token
        for_node = ray_settings.create_private_home(folder.path)
        with replace_environ(inherited | settings):
            import ray

            earlier = set(psutil.Process().children(recursive=True))

            def register_new_processes() -> None:
                folder.kill_on_exit(set(psutil.Process().children(recursive=True)) - earlier)

            try:
                with (
                    replace_environ(without_service_settings(inherited) | settings | for_node),
                    ray_internals.while_the_node_starts(meanwhile),
                    ray_internals.without_agents(),
                ):
                    ray_internals.disable_unused_daemons()
                    ray_internals.init(
                        folder.path,
                        "the local Ray did not start",
                        address="local",
                        num_cpus=workers,
                        num_gpus=0,
                        include_dashboard=False,
                        object_store_memory=ray_settings.OBJECT_STORE_BYTES,
                    )
                register_new_processes()
                yield
            finally:
                register_new_processes()
                ray.shutdown()

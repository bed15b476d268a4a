"""The janitor that cleans up after a Ray node."""

import os
import subprocess
import sys

import psutil
from processes import is_alive, wait_for

from warpwatch_workers.cluster.ray_folder import ray_folder

# Like a raylet, it starts a worker in a process group of its own.
NODE = """
import subprocess, sys
sys.stdin.read()
print(subprocess.Popen(["sleep", "60"], process_group=0, stdout=subprocess.DEVNULL).pid)
"""


def test_a_process_that_a_node_starts_later_does_not_outlive_it():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ray_folder() as folder:
        node = subprocess.Popen([sys.executable, "-c", NODE], start_new_session=True, **pipes)
        folder.kill_session_on_exit(node.pid)
        worker = psutil.Process(int(node.communicate()[0]))
        assert is_alive(worker)
    wait_for(lambda: not is_alive(worker), 20)
    assert not os.path.exists(folder.path)

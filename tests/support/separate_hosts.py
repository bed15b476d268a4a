"""Hosts for a test, on one machine. Each has its own address, HOME, state folder and /tmp."""

import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
from folders import ROOT
from networks import best_network, is_allowed
from processes import Command, Daemon, free_port, wait_for

from warpwatch_workers.cluster.nodes import Address


@cache
def unshare_command():
    """Returns the command that gives a program its own mounts and host name, or None."""
    for options in ([], ["--map-root-user"]):
        command = ["unshare", "--mount", "--uts", *options]
        if is_allowed(*command, "mount", "--bind", "/tmp", "/tmp"):
            return command
    return None


@contextmanager
def separate_hosts(*names):
    """Yields the hosts by name. At the end, it stops their programs and removes their files."""
    with (
        tempfile.TemporaryDirectory(dir="/tmp", prefix="hosts") as folder,
        best_network() as network,
        ExitStack() as programs,
    ):
        yield {name: Host(Path(folder, name), network, programs) for name in names}


class Host:
    """Runs programs. Where mount namespaces are allowed, they cannot see another host's files."""

    def __init__(self, folder, network, programs):
        self.name, self.home, self.network = folder.name, folder / "home", network
        self._folder, self._programs = folder, programs
        self.home.mkdir(parents=True)
        (folder / "tmp").mkdir()
        self.address, on_network = network.add_host()
        # If the tests are killed, the programs must not keep the namespaces alive.
        self._launcher = [*on_network, *self._with_own_files(), "setpriv", "--pdeathsig=KILL"]
        self._variables = {
            "HOME": str(self.home),
            "TMPDIR": "/tmp" if unshare_command() else str(folder / "tmp"),
            "WARPWATCH_NODE_NAME": self.name,
            "no_proxy": "*",
            "NO_PROXY": "*",
        }

    def command(self, **variables):
        """Returns a `Command` that runs `warpwatch` on this host."""
        command = Command(self.home, self._launcher)
        command.environ |= self._variables | variables
        return command

    def daemon(self, *arguments, **variables):
        """Starts `warpwatch serve`, `head` or `worker`."""
        variables = self._variables | variables
        daemon = Daemon(self.home, *arguments, launcher=self._launcher, **variables)
        return self._programs.enter_context(daemon)

    def serve(self, *words):
        """Starts a server, with `{address}` and `{port}` filled in. Returns `ADDRESS:PORT`."""
        port = free_port()
        command = [word.format(address=self.address, port=port) for word in words]
        environ = os.environ | self._variables
        process = subprocess.Popen([*self._launcher, *command], cwd=self.home, env=environ)
        self._programs.enter_context(process)
        self._programs.callback(process.terminate)
        wait_for(Address(self.address, port).accepts_connections)
        return f"{self.address}:{port}"

    def slow_clock(self):
        """Returns the variables under which a program's clock is an hour slow."""
        source, library = Path(__file__).with_name("slow_clock.c"), self.home / "slow_clock.so"
        subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        return {"LD_PRELOAD": str(library)}

    def cut_off(self):
        return self.network.cut(self.address)

    @contextmanager
    def frozen(self, daemon):
        """Suspends a daemon and all its descendants."""
        suspended = set()
        try:
            while running := set(daemon.family()) - suspended:
                for process in running:
                    suspended.add(process)
                    with suppress(psutil.NoSuchProcess):
                        process.suspend()
            yield
        finally:
            for process in suspended:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def _with_own_files(self):
        """Returns a command that replaces /tmp, which holds the folders of all the hosts."""
        if not unshare_command():
            return []
        tmp, hosts_file = self._folder / "tmp", self._folder / "hosts"
        hosts_file.write_text(f"127.0.0.1 localhost\n127.0.1.1 {self.name}\n")  # As on Debian.
        steps = [["hostname", self.name], ["mount", "--bind", hosts_file, "/etc/hosts"]]
        for needed in map(Path, (ROOT, sys.prefix, sys.base_prefix, self.home)):
            if needed.is_relative_to("/tmp"):
                (inside := tmp / needed.relative_to("/tmp")).mkdir(parents=True, exist_ok=True)
                steps.append(["mount", "--bind", needed, inside])
        steps += [["mount", "--rbind", tmp, "/tmp"], ["cd", self.home]]
        script = " && ".join(shlex.join(map(str, step)) for step in steps)
        return [*unshare_command(), "sh", "-c", f'{script} && exec "$@"', "sh"]

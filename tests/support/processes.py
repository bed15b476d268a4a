"""Starts real processes for tests: warpwatch commands and servers, PostgreSQL and git."""

import glob
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

import warpwatch as ww

DISPATCHER = "warpwatch_orchestrator.runtime.dispatcher_main"


def wait_for(condition, seconds=90):
    """Polls `condition`, and returns its first true value."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds
        # Back off, because polling takes CPU time from the process that is being waited for.
        time.sleep(min(0.05 + waited / 8, 0.4))
    return value


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


# Linux gives out ports from 32768 on, so one of those could be taken before a test listens on it.
# Each parallel test process has 1,000 ports of its own.
_FIRST_PORT = 21_000 + 1000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 11)
_PORTS = itertools.cycle(range(_FIRST_PORT, _FIRST_PORT + 1000))


def free_port():
    for port in itertools.islice(_PORTS, 1000):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


def missing(what):
    """Skips the test because a program is not installed. In CI, it fails the test instead."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


class PostgreSql:
    """A temporary server. It listens on a Unix socket, and also on `port` if that is given."""

    def __init__(self, user="tester", password=None, port=None):
        found = glob.glob("/usr/lib/postgresql/*/bin/initdb")
        initdb = shutil.which("initdb") or max(found, default=None) or missing("PostgreSQL")
        self.programs = Path(initdb).resolve().parent
        self._user, self._password, self._port = user, password, port

    def __enter__(self):
        self.folder = tempfile.mkdtemp(dir="/tmp")
        self._options = {"check": True, "cwd": self.folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self.folder, "nobody")
            self._options["user"] = "nobody"
        setup = [
            "-D",
            "data",
            "-U",
            self._user,
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
            "-A",
            "trust",
        ]
        if self._password:
            Path(self.folder, "password").write_text(self._password)
            setup += ["--pwfile=password", "--auth-host=scram-sha-256"]
        subprocess.run([self.programs / "initdb", *setup], **self._options)
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.folder)

    def start(self):
        where = f"-h 127.0.0.1 -p {self._port}" if self._port else "-h ''"
        self._control("-o", f"-k {self.folder} {where} -F", "start")

    def crash(self):
        self._control("-m", "immediate", "stop")

    def _control(self, *arguments):
        subprocess.run(
            [self.programs / "pg_ctl", "-D", "data", "-l", "log", "-w", *arguments], **self._options
        )


class Command:
    """Runs `warpwatch` as a subprocess in `folder`, with its own state folder and no GPU.

    `launcher` is a command that is put before it, such as `nsenter` with its options.
    """

    def __init__(self, folder, launcher=()):
        self.folder, self._launcher = folder, launcher
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("WARPWATCH_")}
        self.environ = inherited | {
            "WARPWATCH_HOME": str(folder / ".state"),
            "CUDA_VISIBLE_DEVICES": "",
            # With one name, parallel tests would wait for the same CPU worker's lock.
            "WARPWATCH_NODE_NAME": os.environ.get("PYTEST_XDIST_WORKER", "tests"),
        }

    def start(self, *arguments, output=subprocess.PIPE, **variables):
        return subprocess.Popen(
            [*self._launcher, sys.executable, "-m", "warpwatch", *map(str, arguments)],
            cwd=self.folder,
            env=self.environ | variables,
            stdout=output,
            stderr=output,
            text=True,
            start_new_session=True,
        )

    def __call__(self, *arguments, status=0, **variables):
        process = self.start(*arguments, **variables)
        stdout, stderr = process.communicate()
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def processes(self):
        """Returns the live processes that it started, which it finds by their WARPWATCH_HOME."""
        mine = self.environ["WARPWATCH_HOME"]
        everyone = psutil.process_iter(["environ"])
        return [p for p in everyone if (p.info["environ"] or {}).get("WARPWATCH_HOME") == mine]


def in_this_process(line, status=0, **variables):
    """Runs a command without a subprocess, and returns its output. It must not start Ray."""
    from typer.testing import CliRunner

    from warpwatch_orchestrator.cli.commands import app

    cleared = dict.fromkeys(name for name in os.environ if name.startswith("WARPWATCH_"))
    done = CliRunner().invoke(app, line, env=cleared | variables, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


class Daemon:
    """A `serve`, `head` or `worker` process, in its own folder. It can be stopped and restarted.

    A server has no dashboard unless it is given `dashboard=True` or `--dashboard-port`.
    """

    def __init__(self, folder, *arguments, dashboard=False, launcher=(), **variables):
        self.has_dashboard = dashboard or "--dashboard-port" in arguments
        folder.mkdir(parents=True, exist_ok=True)
        self.command, self._arguments = Command(folder, launcher), arguments
        self.command.environ |= {"WARPWATCH_FAILOVER_SECONDS": "6", **variables}
        self.home, self._log = Path(self.command.environ["WARPWATCH_HOME"]), folder / "log"
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.stop()
        print(self.log)
        try:
            wait_for(lambda: not self.command.processes(), 30)
        finally:
            for process in self.command.processes():
                process.kill()

    def start(self):
        flags = ["--no-dashboard"] * (self._arguments[0] == "serve" and not self.has_dashboard)
        with self._log.open("a") as log:
            self.process = self.command.start(*self._arguments, *flags, output=log)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(60)

    @property
    def log(self):
        return self._log.read_text()

    def events(self, name):
        lines = (json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{"))
        return [line for line in lines if line["event"] == name]

    def family(self):
        return [
            psutil.Process(self.process.pid),
            *psutil.Process(self.process.pid).children(recursive=True),
        ]

    def child(self, module):
        """Waits for the child process that runs `module`, and returns it."""

        def found():
            for process in psutil.Process(self.process.pid).children():
                with suppress(psutil.NoSuchProcess):
                    if module in process.cmdline():
                        return process

        return wait_for(found)

    def client(self):
        """Waits until the server answers, and returns a client for it."""
        url = wait_for(lambda: self.events("serving"))[-1]["url"]
        httpx.get(f"{url}/healthz", trust_env=False, timeout=60).raise_for_status()
        return ww.Client(url, (self.home / "token").read_text())

    @contextmanager
    def client_that_cancels_its_jobs(self):
        """For tests that share a server: no job is left queued or running afterwards."""
        with self.client() as client:
            yield client
            for job in client.jobs():
                if job["status"] in ("queued", "running"):
                    client.cancel(job["id"])


class Repository:
    def __init__(self, folder, branch="main"):
        self.folder, self.url, self._commits = folder, str(folder), 0
        folder.mkdir(parents=True)
        self.git("init", "-q", "-b", branch)

    def git(self, *arguments):
        settings = [
            "user.name=Tester",
            "user.email=t@example.com",
            "commit.gpgsign=false",
            "protocol.file.allow=always",
        ]
        date = f"2026-01-01T{12 + self._commits // 60}:{self._commits % 60:02}:00Z"
        return subprocess.check_output(
            ["git", *(word for setting in settings for word in ("-c", setting)), *arguments],
            cwd=self.folder,
            env=os.environ | {"GIT_COMMITTER_DATE": date},
            text=True,
        ).strip()

    def commit(self, files, *options):
        """Commits the files, dated a minute after the previous commit. Returns the hash."""
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self._commits += 1
        self.git("add", "-A")
        self.git("commit", "-qm", f"change {self._commits}", *options)
        return self.git("rev-parse", "HEAD")


class Gates:
    """A benchmark whose cells log when they start. Those in `shut` then block until `open`."""

    def __init__(self, folder, cells, shut=()):
        self._folder, self.cells = Path(tempfile.mkdtemp(dir=folder)), cells
        for n in shut:
            (self._folder / f"shut-{n}").touch()

    def spec(self, **keys):
        source = f"""
import os, time, warpwatch as ww

@ww.benchmark(axes={{"n": range({self.cells})}}, modes=["eager"])
def gated(n):
    with open("{self._folder}/began", "a") as file:
        print(n, os.getpid(), file=file)
    while os.path.exists(f"{self._folder}/shut-{{n}}"):
        time.sleep(0.02)
    return int
"""
        # Re-runs are off, because the times are only noise and `tries` would count a re-run.
        spec = {"benchmarks": ["gated.py"], "files": {"gated.py": source}, "confirm_seconds": 0}
        return spec | keys

    def tries(self, n):
        """Returns the process id of each attempt at cell `n`."""
        began = self._folder / "began"
        lines = began.read_text().split("\n")[:-1] if began.exists() else []
        return [int(line.split()[1]) for line in lines if int(line.split()[0]) == n]

    def reached(self, n, times=1):
        return psutil.Process(wait_for(lambda: self.tries(n)[times - 1 :])[0])

    def open(self, *cells):
        for n in cells:
            (self._folder / f"shut-{n}").unlink()

    def assert_each_has_one_result(self, client, job_id):
        job = client.wait(job_id, timeout=200)
        assert (job["status"], job["cells"], job["cells_done"]) == ("done", self.cells, self.cells)
        # Without a job id, `results` lists every stored attempt, and not only the accepted ones.
        stored = [found for found in client.results() if found["job"] == job_id]
        assert sorted((r["params"]["n"], r["status"]) for r in stored) == [
            (n, "ok") for n in range(self.cells)
        ]

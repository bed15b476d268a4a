"""Starts a private PostgreSQL server, whose data and Unix socket are in one folder."""

import glob
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from sqlalchemy import Engine

SYSTEM_USER = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
_USER = "benchmark"
_WHILE_BUILDING = (
    *("fsync=off", "wal_level=minimal", "max_wal_senders=0", "max_wal_size=4GB"),
    *("autovacuum=off", "maintenance_work_mem=1GB", "work_mem=64MB", "temp_buffers=256MB"),
)


@contextmanager
def postgresql(folder: Path, *, building: bool = False) -> Iterator[str]:
    """Yields the server's URL. It has the default settings, or faster ones if `building`."""
    folder = folder.absolute()
    url = create_data_folder(folder)
    if _run(folder, "pg_ctl", "status", check=False) == 0:  # Another run started it.
        yield url
        return
    settings = "".join(f" -c {setting}" for setting in _WHILE_BUILDING) if building else ""
    _run(folder, "pg_ctl", "-w", "-l", "log", "-o", f"-k '{folder}' -h ''{settings}", "start")
    try:
        yield url
    finally:
        _run(folder, "pg_ctl", "-w", "-t", "600", "-m", "fast", "stop")


def server_cpu_seconds(database: Engine) -> float:
    """The CPU time so far of all processes of a server from `postgresql`. 0 for other databases."""
    pid_file = Path(str(database.url.query.get("host")), "data", "postmaster.pid")
    if not pid_file.exists():
        return 0
    server, seconds = psutil.Process(int(pid_file.read_text().split()[0])), 0.0
    for process in (server, *server.children()):
        # If a child has exited, its time is in the server's `children_*` times.
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
    return seconds


def create_data_folder(folder: Path) -> str:
    """Runs `initdb` unless it has been run. Returns the URL that the server will have."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "data").exists():
        _run(folder, "initdb", "-U", _USER, "-E", "UTF8", "--no-locale", "--no-sync", "-A", "trust")
    return f"postgresql://{_USER}@/postgres?host={folder}"


def command_for(folder: Path, program: str, *arguments: str) -> list[str]:
    """Returns the command that runs one of PostgreSQL's programs. Run it as `SYSTEM_USER`."""
    initdb = shutil.which("initdb") or max(
        glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=""
    )
    if not initdb:
        sys.exit("this benchmark needs PostgreSQL's server: initdb is not installed.")
    return [str(Path(initdb).resolve().with_name(program)), "-D", str(folder / "data"), *arguments]


def _run(folder: Path, program: str, *arguments: str, check: bool = True) -> int:
    command, user = command_for(folder, program, *arguments), SYSTEM_USER
    if user:
        shutil.chown(folder, user)
    done = subprocess.run(command, cwd=folder, user=user, check=check, stdout=subprocess.DEVNULL)
    return done.returncode

"""A server, a head and two workers, each on its own host. One worker's clock is an hour slow.

The tests share one cluster, and each leaves it whole. `HOSTS_ON_LOOPBACK=1` runs them without
network namespaces.
"""

import json
import secrets
import shutil
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import psutil
import pytest
from folders import ROOT
from processes import Repository, free_port, is_alive, missing, wait_for
from separate_hosts import separate_hosts, unshare_command
from wheels import Wheels

WORKERS = ("east", "west")
CELLS = 8  # A worker shares its cells only if it has several.
HAS_GCC = bool(shutil.which("gcc"))
# By default, Ray waits for a silent node for over a minute.
QUICK_HEALTH_CHECKS = {
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_timeout_ms": "2000",
    "RAY_health_check_failure_threshold": "3",
}
BENCHMARK = """
import json, os, pathlib, time, warpwatch as ww
{imports}

@ww.benchmark(axes={{"n": range({cells})}}, modes=["eager"])
def held(n):
    home = pathlib.Path.home()
    print(json.dumps({{"host": home.parent.name, "seen": {seen}}}))
    with open(home / "began", "a") as file:
        print(n, os.getpid(), file=file)
    while (home / f"hold-{{n}}").exists():
        time.sleep(0.05)
    return int
"""


def benchmark(seen="None", imports=""):
    """Returns a file whose cells print their host and `seen`, and block while they are held."""
    return BENCHMARK.format(seen=seen, imports=imports, cells=CELLS)


class RunningCell(NamedTuple):
    n: int
    process: psutil.Process


class Cluster:
    def __init__(self, hosts):
        self.hosts, head, server = hosts, hosts["head"], hosts["server"]
        self._token = {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
        address, port = head.network.address_for_ray(head.address), free_port()
        self._ray = f"{address}:{port}"
        head.daemon("head", "--host", address, "--port", port, **self._token, **QUICK_HEALTH_CHECKS)
        self.workers = {
            "east": self.start_worker("east"),
            "west": self.start_worker("west", **(hosts["west"].slow_clock() if HAS_GCC else {})),
        }
        self.server = server.daemon(
            "serve", "--host", server.address, "--port", 0, WARPWATCH_RAY=self._ray, **self._token
        )
        self.client = self.server.client()
        token = (self.server.home / "token").read_text()
        self.user = hosts["user"].command(WARPWATCH_URL=self.client.url, WARPWATCH_TOKEN=token)

    def start_worker(self, name, **variables):
        return self.hosts[name].daemon("worker", "--head", self._ray, **self._token, **variables)

    def statuses(self):
        return {worker["node"]: worker["status"] for worker in self.client.workers()}

    def hold_cells(self):
        """Waits until both workers are idle, and makes the cells of the next job block."""
        wait_for(lambda: [self.statuses().get(name) for name in WORKERS] == ["idle", "idle"])
        for name in WORKERS:
            (self.hosts[name].home / "began").write_text("")
            for n in range(CELLS):
                (self.hosts[name].home / f"hold-{n}").touch()

    def release_cells(self, names=WORKERS, but=None):
        for name in names:
            for n in set(range(CELLS)) - {but}:
                (self.hosts[name].home / f"hold-{n}").unlink(missing_ok=True)

    def running_cell(self, name):
        """Returns the last cell that began on a host, if its process is still alive."""
        for line in (self.hosts[name].home / "began").read_text().split("\n")[-2:-1]:
            n, pid = map(int, line.split())
            with suppress(psutil.NoSuchProcess):
                if is_alive(process := psutil.Process(pid)):
                    return RunningCell(n, process)
        return None

    def submit(self, source):
        spec = {"benchmarks": ["held.py"], "files": {"held.py": source}, "confirm_seconds": 0}
        return self.client.submit(spec)["id"]

    def wait_until_both_work_on(self, job_id):
        def both_work():
            job = self.client.job(job_id)
            assert job["status"] in ("queued", "running"), job
            return all(map(self.running_cell, WORKERS))

        wait_for(both_work)

    def run_on_both(self, job_id):
        """Releases the job's cells once each worker has begun one. Returns its results."""
        self.wait_until_both_work_on(job_id)
        self.release_cells()
        results = self.results(job_id)
        assert {result["host"] for result in results} == set(WORKERS)
        return results

    def results(self, job_id):
        """Waits for a job, and checks that each cell has one result. Adds what each printed."""
        job = self.client.wait(job_id, timeout=120)
        # Without a job id, `results` lists every stored attempt, and not only the accepted ones.
        stored = [found for found in self.client.results(details=True) if found["job"] == job_id]
        assert [(r["status"], r["reason"]) for r in stored] == [("ok", None)] * job["cells"]
        assert len({(r["params"]["n"], r["variant"]) for r in stored}) == job["cells"]
        assert (job["status"], job["cells_done"]) == ("done", job["cells"])
        return [result | json.loads(result["log"].splitlines()[0]) for result in stored]


@pytest.fixture(scope="module")
def shared_cluster():
    with separate_hosts("user", "server", "head", *WORKERS, "spare") as hosts:
        cluster = Cluster(hosts)
        with cluster.client:
            yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """The cluster, with both workers idle and their cells held."""
    cluster = shared_cluster
    cluster.hold_cells()
    yield cluster
    cluster.release_cells()
    for job in cluster.client.jobs():
        if job["status"] in ("queued", "running"):
            cluster.client.cancel(job["id"])


def test_a_worker_sees_no_files_of_another_host(cluster):
    if not unshare_command():
        pytest.skip("a mount namespace needs root")
    homes = {name: str(host.home) for name, host in cluster.hosts.items()}
    seen = f"[name for name, home in {homes}.items() if os.path.exists(home)]"
    for result in cluster.run_on_both(cluster.submit(benchmark(seen))):
        assert result["seen"] == [result["host"]]
        assert cluster.client.environment(result["environment"])["facts"]["host"] == result["host"]


def test_submitted_files_and_what_they_import_reach_both_workers(cluster):
    home = cluster.hosts["user"].home
    (home / "sizes.txt").write_text("64")
    (home / "kernel.py").write_text("NAME = 'uploaded'")
    seen = "[kernel.NAME, (pathlib.Path(__file__).parent / 'sizes.txt').read_text(), __file__]"
    (home / "held.py").write_text(benchmark(seen, "import kernel"))
    (home / "job.yaml").write_text("{benchmarks: [held.py], confirm_seconds: 0}")
    job = cluster.user.json("submit", "job.yaml")["job"]["id"]
    for result in cluster.run_on_both(job):
        name, size, file = result["seen"]
        assert (name, size) == ("uploaded", "64")
        assert file.startswith(str(cluster.workers[result["host"]].home))


def test_each_worker_fetches_and_builds_a_git_source_from_another_host(cluster):
    origin = cluster.hosts["head"]
    repository = Repository(origin.home / "git" / "kernels")
    seen = "(pathlib.Path(__file__).parent / 'built').read_text().split()"
    sha = repository.commit({"held.py": benchmark(seen), "version": "first\n"})
    repository.git("tag", "v1")
    repository.commit({"version": "second\n"})
    options = ("--listen={address}", "--port={port}", "--base-path=git", "--export-all")
    url = f"git://{origin.serve(repository.git('--exec-path') + '/git-daemon', *options)}/kernels"
    source = {"git": url, "ref": "v1", "build": "cp version built && echo $HOME >>built"}
    spec = {"benchmarks": ["held.py"], "source": source, "confirm_seconds": 0}
    job = cluster.client.submit(spec)["id"]
    for result in cluster.run_on_both(job):
        assert result["seen"] == ["first", str(cluster.hosts[result["host"]].home)]
    assert (cluster.client.job(job)["commit"], cluster.client.job(job)["tags"]) == (sha, ["v1"])


def test_each_worker_installs_a_variants_packages_and_sets_its_variables(cluster):
    index = cluster.hosts["server"]
    wheels = Wheels(index.home / "wheels")
    for version in ("1.0", "2.0"):
        wheels.publish("tile", version)
    options = ("--bind={address}", "--directory=wheels", "{port}")
    links = f"--find-links=http://{index.serve(sys.executable, '-m', 'http.server', *options)}/"
    variants = {
        "default": {},
        "old": {"pip": ["--no-index", links, "tile<2"], "env": {"TILE_SIZE": "8"}},
    }
    imports = "try:\n    from tile import VERSION\nexcept ImportError:\n    VERSION = None"
    files = {"held.py": benchmark("[VERSION, os.environ.get('TILE_SIZE')]", imports)}
    spec = {"benchmarks": ["held.py"], "files": files, "variants": variants, "confirm_seconds": 0}
    results = cluster.run_on_both(cluster.client.submit(spec)["id"])
    assert {(r["host"], r["variant"], *r["seen"]) for r in results} == {
        (host, *variant)
        for host in WORKERS
        for variant in (("default", None, None), ("old", "1.0", "8"))
    }


def test_a_workers_wrong_clock_does_not_reach_the_stored_times(cluster):
    if not HAS_GCC:
        missing("gcc")
    began = datetime.now(UTC)
    results = cluster.run_on_both(cluster.submit(benchmark("time.time()")))
    hours_off = {r["host"]: round((r["seen"] - time.time()) / 3600) for r in results}
    assert hours_off == {"east": 0, "west": -1}
    for result in results:
        measured_at = datetime.fromisoformat(result["measured_at"])
        assert began.replace(microsecond=0) <= measured_at <= datetime.now(UTC)
        assert 0 < result["metrics"]["wall_time"]["value"] < 1
    for worker in cluster.client.workers():
        assert abs(datetime.fromisoformat(worker["changed_at"]) - began).total_seconds() < 1800


def lose_and_regain(cluster, name, absence):
    """Takes a worker away during a cell, and brings it back while the other one runs that cell."""
    (other,) = set(WORKERS) - {name}
    job = cluster.submit(benchmark())
    cluster.wait_until_both_work_on(job)
    n, first_attempt = cluster.running_cell(name)
    with absence:
        cluster.release_cells([name])  # So it has a result, too late, as soon as it can run.
        cluster.release_cells([other], but=n)
        wait_for(lambda: (cell := cluster.running_cell(other)) and cell.n == n)
        wait_for(lambda: cluster.statuses()[name] == "offline")
    wait_for(lambda: cluster.statuses()[name] != "offline")
    cluster.release_cells()
    assert [r["host"] for r in cluster.results(job) if r["params"]["n"] == n] == [other]
    wait_for(lambda: not is_alive(first_attempt))

    cluster.hold_cells()
    cluster.run_on_both(cluster.submit(benchmark()))
    assert cluster.server.events("device fault") == []


def test_a_frozen_worker_costs_no_result_and_takes_work_when_it_resumes(cluster):
    lose_and_regain(cluster, "west", cluster.hosts["west"].frozen(cluster.workers["west"]))


def test_a_worker_that_is_cut_off_costs_no_result_and_takes_work_when_it_returns(cluster):
    if not cluster.hosts["east"].network.can_cut:
        pytest.skip("cutting a host off needs root, for network namespaces")
    lose_and_regain(cluster, "east", cluster.hosts["east"].cut_off())


def test_a_worker_with_another_version_is_refused_with_the_reason(cluster):
    spare = cluster.hosts["spare"]
    installed = shutil.copytree(ROOT / "warpwatch", spare.home / "site" / "warpwatch")
    with (installed / "timers" / "wall_timer.py").open("a") as file:
        file.write("IS_NEWER = True\n")
    worker = cluster.start_worker("spare", PYTHONPATH=str(installed.parent))
    (refused,) = wait_for(lambda: list(cluster.client.workers(status="failing")))
    assert refused["node"] == "spare"
    assert "another version of warpwatch" in refused["reason"]
    assert "Install the same version" in refused["reason"]
    assert refused["reason"] in cluster.user("workers", COLUMNS="500").stdout
    cluster.run_on_both(cluster.submit(benchmark()))
    assert not (spare.home / "began").exists()
    assert worker.stop() == 0


BLOCKS_IN_ITS_FIRST_RERUN = """
import pathlib, time, warpwatch as ww

@ww.benchmark(modes=["eager"])
def naps():
    tries = pathlib.Path.home() / "naps"
    with tries.open("a") as file:
        file.write("x")
    if tries.stat().st_size == 3:
        time.sleep(900)
    return lambda: time.sleep({pause})
"""


def test_reruns_wait_for_the_only_node_to_come_back(cluster):
    client, tries = cluster.client, cluster.hosts["east"].home / "naps"

    def submit(pause):
        files = {"naps.py": BLOCKS_IN_ITS_FIRST_RERUN.format(pause=pause)}
        return client.submit({"benchmarks": ["naps.py"], "files": files}, project="naps")["id"]

    client.drain("west")
    client.set_threshold(100, project="naps")  # Beyond any host's noise.
    client.wait(submit(0.005), timeout=90)
    slower = submit(0.05)
    wait_for(lambda: tries.stat().st_size == 3)
    cluster.workers["east"].stop()
    cluster.workers["east"].start()
    assert client.wait(slower, timeout=120)["verdict"] == "fail"
    client.undrain("west")

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = {
    name: f"warpwatch_{name}" for name in ("dashboard", "workers", "orchestrator", "migrations")
}
FOLDERS["warpwatch"] = "warpwatch"


def copy_what_docker_is_given(source):
    source.mkdir()
    for name in re.findall("^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, source / name, ignore=lambda *_: ["__pycache__"])
        else:
            shutil.copy(ROOT / name, source)


def test_the_wheel_has_every_file_and_runs_among_a_users_packages_of_the_same_names(
    tmp_path, write
):
    source, site, project = (tmp_path / name for name in ("source", "site", "project"))
    copy_what_docker_is_given(source)
    expected = {
        f"{installed}/{path.relative_to(ROOT / folder)}"
        for folder, installed in FOLDERS.items()
        for path in (ROOT / folder).rglob("*.*")
        if "__pycache__" not in path.parts
    }
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-q"], cwd=source, check=True
    )
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
        wheel.extractall(site)

    for name in ("workers", "dashboard", "migrations"):
        write(f"project/{name}/__init__.py", f"OWNER = 'the user {name}'")
    write(
        "project/bench.py",
        "import workers\n@ww.benchmark\ndef one():\n"
        "    print(workers.OWNER, ww.__file__)\n    return int",
    )
    path = os.pathsep.join([str(project), str(site), sysconfig.get_path("purelib")])
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("WARPWATCH_")
    }
    printed = subprocess.check_output(
        # Without `site`, the editable install of this checkout is not found.
        [
            sys.executable,
            "-S",
            "-m",
            "warpwatch",
            "run",
            "bench.py",
            "--device",
            "cpu",
            "--json",
            "--details",
        ],
        cwd=project,
        env=inherited | {"PYTHONPATH": path, "WARPWATCH_HOME": str(tmp_path / "state")},
    )
    assert (
        json.loads(printed)["results"][0]["log"]
        == f"the user workers {site}/warpwatch/__init__.py\n"
    )


def test_the_image_has_git_lfs():
    assert "git-lfs" in (ROOT / "Dockerfile").read_text().split()

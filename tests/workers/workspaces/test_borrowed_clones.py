"""Commits of the clones that people have: shallow, partial, with submodules and with LFS files."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from git_repositories import clone_of, contents_of, git_server, published, without_lfs
from processes import Command, Repository, missing

from warpwatch.client.submissions import draft_of
from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch.specs.provenance import discover
from warpwatch_workers.workspaces.refs import between, resolve
from warpwatch_workers.workspaces.workspace_builder import prepare
from warpwatch_workers.workspaces.workspaces import Checkout, Runtime, first_built

KINDS = {
    "shallow": ["--depth=1"],
    "blobless": ["--filter=blob:none"],
    "treeless": ["--filter=tree:0"],
    "shallow and blobless": ["--depth=1", "--filter=blob:none"],
}


@pytest.fixture
def node(tmp_path):
    """A node's variables. It has git-lfs, but nobody has run `git lfs install`."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("GIT_", "XDG_"))}
    own = {"WARPWATCH_HOME": str(tmp_path / "state"), "HOME": str(tmp_path)}
    return kept | own | {"GIT_CONFIG_NOSYSTEM": "1", "no_proxy": "127.0.0.1"}


@pytest.fixture
def origin(tmp_path):
    return published(tmp_path / "server/kernels")


@pytest.fixture
def with_lfs(origin):
    if not shutil.which("git-lfs"):
        missing("git-lfs")
    origin.git("lfs", "install", "--local")
    origin.git("lfs", "track", "*.bin")
    return [origin.commit({"data/w.bin": text}) for text in ("old weights", "new weights")]


def files_at(node, url, ref, build=None):
    sha = resolve(url, ref, None, node).commit.sha
    return Path(first_built(prepare(Checkout(url, sha, build), [Runtime()], node)).root)


@pytest.mark.parametrize("options", KINDS.values(), ids=KINDS)
def test_every_commit_can_be_measured_and_the_clone_is_not_written_to(
    node, origin, tmp_path, options
):
    shas = [origin.commit({"src/k.py": str(number)}) for number in range(4)]
    clone = clone_of(origin, tmp_path / "ci", *options)
    unpushed = clone.commit({"new.py": "unpushed"})
    before = contents_of(clone.folder)
    assert [step.sha for step in between(clone.url, shas[0], "main", node)] == [*shas, unpushed]
    assert (files_at(node, clone.url, shas[1]) / "src/k.py").read_text() == "1"
    assert (files_at(node, clone.url, f"{unpushed}~2") / "src/k.py").read_text() == "2"
    assert (files_at(node, clone.url, "main") / "new.py").read_text() == "unpushed"
    assert contents_of(clone.folder) == before


def test_a_shallow_clone_needs_no_origin_for_what_it_has_and_names_what_it_lacks(
    node, origin, tmp_path
):
    first, main = (origin.commit({"k.py": text}) for text in ("first", "main"))
    origin.git("checkout", "-qb", "feat")
    origin.commit({"k.py": "feat"})
    clone = clone_of(origin, tmp_path / "ci", "--depth=1", "-b", "feat")
    clone.git("fetch", "-q", "--depth=1", "origin", "main:refs/remotes/origin/main")
    shutil.rmtree(origin.folder)
    assert (files_at(node, clone.url, main) / "k.py").read_text() == "main"
    with pytest.raises(NoVerdict, match=rf"not have commit {first[:12]}.*git fetch --unshallow"):
        files_at(node, clone.url, first)
    with pytest.raises(NoVerdict, match=rf"not have the commits from {main[:10]}.*shallow clone"):
        between(clone.url, main, "feat", node)


def test_a_shallow_history_with_a_gap_in_its_first_parents_is_completed(node, origin, tmp_path):
    shas = [origin.commit({"k.py": str(number)}) for number in range(5)]
    origin.git("checkout", "-qb", "idea", shas[0])
    origin.commit({"idea.py": ""})
    origin.git("checkout", "-q", "main")
    origin.git("merge", "-q", "--no-ff", "-m", "Take the idea", "idea")
    clone = clone_of(origin, tmp_path / "ci", "--depth=3")
    assert [step.sha for step in between(clone.url, shas[0], "main", node)][:-1] == shas


def test_the_ancestors_of_a_shallow_clone_are_not_counted(node, origin, tmp_path):
    for text in "123":
        origin.commit({"k.py": text})
    clone = clone_of(origin, tmp_path / "ci", "--depth=2")
    assert discover(clone.folder, None, None, None).commit.depth == 0
    assert resolve(clone.url, "main", None, node).commit.depth == 0


@pytest.mark.parametrize("kept_in", ["a header", "the URL", "the environment"])
def test_origin_is_fetched_with_the_clones_credentials_which_are_never_copied(
    node, origin, tmp_path, kept_in
):
    inner = published(tmp_path / "server/cutlass")
    inner.commit({"gemm.h": "pinned"})
    origin.git("submodule", "-q", "add", "../cutlass", "cutlass")
    old, _ = (origin.commit({"k.py": text}) for text in ("old", "new"))
    clone = clone_of(origin, tmp_path / "ci", "--depth=1")
    with git_server(tmp_path / "server", "me:hunter2") as (url, header):
        login = url.replace("//", "//me:hunter2@") if kept_in == "the URL" else url
        clone.git("remote", "set-url", "origin", f"{login}/kernels")
        if kept_in == "a header":
            clone.git("config", f"http.{url}/.extraheader", header)
        elif kept_in == "the environment":
            node |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "http.extraheader"}
            node["GIT_CONFIG_VALUE_0"] = header
        root = files_at(node, clone.url, old)
    assert [(root / name).read_text() for name in ("k.py", "cutlass/gemm.h")] == ["old", "pinned"]
    stored = b"".join(contents_of(tmp_path / "state").values())
    assert b"hunter2" not in stored and header.encode() not in stored


def test_a_relative_submodule_url_is_relative_to_origin(node, origin, tmp_path):
    inner = published(tmp_path / "server/cutlass")
    inner.commit({"gemm.h": "pushed"})
    origin.git("submodule", "-q", "add", "../cutlass", "cutlass")
    pushed = origin.commit({})
    clone = clone_of(origin, tmp_path / "elsewhere/work")
    assert (files_at(node, clone.url, pushed) / "cutlass/gemm.h").read_text() == "pushed"

    clone.git("submodule", "-q", "update", "--init")
    (clone.folder / "cutlass/gemm.h").write_text("not pushed")
    clone.git("-C", "cutlass", "commit", "-qam", "Try a tile")
    clone.commit({})
    before = contents_of(clone.folder)
    assert (files_at(node, clone.url, "main") / "cutlass/gemm.h").read_text() == "not pushed"
    assert contents_of(clone.folder) == before


@pytest.mark.parametrize("options", [[], ["--depth=1"]], ids=["whole", "shallow"])
def test_lfs_files_come_from_the_clone_or_else_from_its_origin(
    node, origin, with_lfs, tmp_path, options
):
    clone = clone_of(origin, tmp_path / "work", *options)
    clone.git("lfs", "install", "--local")
    clone.git("lfs", "pull")
    clone.commit({"data/w.bin": "unpushed weights"})
    before = contents_of(clone.folder)
    node["GIT_LFS_SKIP_SMUDGE"] = "1"
    for ref, text in {with_lfs[0]: "old weights", "main": "unpushed weights"}.items():
        root = files_at(node, clone.url, ref)
        assert (root / "data/w.bin").read_text() == text
        assert sorted(os.listdir(root)) == [".git", ".gitattributes", "data"]
    assert contents_of(clone.folder) == before


def test_a_commit_with_lfs_files_is_refused_without_git_lfs(node, origin, with_lfs, tmp_path):
    node["PATH"] = without_lfs(tmp_path)
    with pytest.raises(NoVerdict, match=r"data/w\.bin in Git LFS, and git-lfs is not installed"):
        files_at(node, origin.url, "main")


def test_a_missing_lfs_object_is_an_error(node, origin, with_lfs, tmp_path):
    clone = clone_of(origin, tmp_path / "work")
    shutil.rmtree(origin.folder / ".git/lfs/objects")
    for url in (origin.url, clone.url):
        with pytest.raises(NoVerdict, match=r"git.lfs"):
            files_at(node, url, with_lfs[0])


def test_pointer_files_in_the_working_tree_are_not_measured(origin, with_lfs, tmp_path):
    origin.commit({"bench.py": "import warpwatch as ww\n", "docs/logo.bin": "logo"})
    clone = clone_of(origin, tmp_path / "work")
    warpwatch = Command(tmp_path)
    warpwatch.folder = clone.folder
    said = warpwatch("run", "bench.py", status=3, PATH=without_lfs(tmp_path)).stderr
    assert "pointers for data/w.bin and 1 more. git-lfs is not installed" in said

    clone.git("config", "lfs.fetchexclude", "docs")
    with pytest.raises(NoVerdict, match=r"pointers for data/w\.bin\. Run `git lfs install"):
        draft_of("bench.py", clone.folder, {}).body(shares_disk=True)
    clone.git("lfs", "install", "--local")
    clone.git("lfs", "pull")
    assert "bench.py" in draft_of("bench.py", clone.folder, {}).body(shares_disk=True)["files"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files to another user")
@pytest.mark.parametrize("kind", ["whole", "shallow", "worktree"])
def test_the_advice_for_another_users_repository_is_enough(node, origin, tmp_path, kind):
    inner = published(tmp_path / "server/cutlass")
    inner.commit({"gemm.h": "pinned"})
    origin.git("submodule", "-q", "add", "../cutlass", "cutlass")
    origin.commit({})
    theirs = clone_of(origin, tmp_path / "theirs/o'hara's work", *KINDS.get(kind, []))
    folder = theirs.folder
    theirs.git("submodule", "-q", "update", "--init")
    shutil.rmtree(inner.folder)
    if kind == "worktree":
        theirs.git("worktree", "add", "-q", str(folder := tmp_path / "theirs/linked"))
    subprocess.run(["chown", "-R", "nobody", tmp_path / "theirs"], check=True)
    with pytest.raises(BadInput, match="another user owns it") as caught:
        files_at(node, str(folder), "main")
    (advice,) = re.findall("`(.*?)`", str(caught.value))
    subprocess.run(advice, shell=True, env=node, check=True)
    assert (files_at(node, str(folder), "main") / "cutlass/gemm.h").read_text() == "pinned"


def test_a_hooks_variables_reach_neither_git_nor_a_build(node, tmp_path):
    repository = Repository(tmp_path / "kernels")
    old, _ = (repository.commit({"k.py": text}) for text in ("old", "new"))
    hook = tmp_path / "hooks/post-checkout"
    hook.parent.mkdir()
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    (tmp_path / ".gitconfig").write_text(f"[core]\nhooksPath = {hook.parent}\n")
    names = set(repository.git("rev-parse", "--local-env-vars").split())
    names -= {"GIT_CONFIG_PARAMETERS", "GIT_CONFIG_COUNT"}
    node |= dict.fromkeys([*names, "GIT_QUARANTINE_PATH"], str(repository.folder / ".git"))
    before = contents_of(repository.folder)
    root = files_at(node, repository.url, old, "git rev-parse HEAD > built; env > variables")
    assert [(root / name).read_text() for name in ("k.py", "built")] == ["old", f"{old}\n"]
    assert not names & set(re.findall(r"^\w+", (root / "variables").read_text(), re.MULTILINE))
    assert contents_of(repository.folder) == before


def test_an_old_commit_of_the_tracked_branch_is_tracked_from_a_shallow_clone(
    node, origin, tmp_path
):
    shas = [origin.commit({"news": str(number)}) for number in range(4)]
    clone = clone_of(origin, tmp_path / "ci", "--depth=1")
    assert resolve(clone.url, shas[0], "main", node).purpose == "tracked"

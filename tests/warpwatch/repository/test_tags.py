import pytest
from processes import Repository

from warpwatch.model.errors import BadInput
from warpwatch.model.labels import commit_label, with_commit_labels
from warpwatch.repository.tags import MAX_TAGS, read_tags, require_commit_or_hash
from warpwatch.specs.provenance import discover
from warpwatch_workers.workspaces import refs


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "kernels")


def test_every_kind_of_tag_leads_to_its_commit(repository, tmp_path):
    old = repository.commit({"a": "1"})
    repository.git("tag", "-am", "release", "release/1.0")
    repository.git("-c", "advice.nestedTag=false", "tag", "-am", "again", "nested", "release/1.0")
    new = repository.commit({"a": "2"})
    for name in ("v2", "x" * 201, "invisible\u202e"):
        repository.git("tag", name)
    expected = {"release/1.0": old, "nested": old, "v2": new}
    assert discover(repository.folder, None, None, None).tags == expected
    environ = {"WARPWATCH_HOME": str(tmp_path / "state"), "PATH": "/usr/bin:/bin"}
    fetched = refs.resolve(repository.url, "release/1.0", None, environ)
    assert (fetched.commit.sha, fetched.tags) == (old, expected)
    with pytest.raises(BadInput, match=r'Did you mean "release/1\.0"'):
        refs.resolve(repository.url, "release/1.1", None, environ)
    with pytest.raises(BadInput, match=r'no "release/1\.1"\. Did you mean "release/1'):
        require_commit_or_hash(repository.folder, "release/1.1")
    assert discover(repository.folder, "build-17", None, None).commit.sha == "build-17"


def test_of_too_many_tags_those_of_the_commit_and_the_releases_are_kept(repository):
    head = repository.commit({"a": "1"})
    repository.git("checkout", "-qb", "side")
    side = repository.commit({"a": "2"})
    repository.git("checkout", "-q", "main")
    tags = {f"ciflow/trunk/{number}": side for number in range(MAX_TAGS + 50)}
    tags |= {"releases/stable/1.0": side, "ciflow/trunk/0": head}
    lines = (f"{sha} refs/tags/{name}\n" for name, sha in sorted(tags.items()))
    (repository.folder / ".git/packed-refs").write_text("".join(lines))
    found = discover(repository.folder, None, None, None).tags
    assert len(found) == MAX_TAGS
    assert {"releases/stable/1.0", "ciflow/trunk/0", f"ciflow/trunk/{MAX_TAGS}"} <= found.keys()
    assert read_tags(repository.folder.parent) == {}


def test_a_tag_that_hides_a_branch_or_a_hash_gives_a_warning(repository, capsys):
    old, new = repository.commit({"a": "1"}), repository.commit({"a": "2"})
    repository.git("branch", "stable")
    for name, other in (
        ("stable", "also a branch"),
        (new[:8], "another commit's hash"),
        ("v1", ""),
    ):
        repository.git("tag", name, old)
        assert discover(repository.folder, name, None, None).commit.sha == old
        warning = capsys.readouterr().err
        assert other in warning if other else not warning


def test_a_tag_with_the_name_of_the_branch_leaves_the_job_tracked(repository):
    repository.commit({"a": "1"})
    repository.git("tag", "main")
    found = discover(repository.folder, None, None, None)
    assert (found.branch, found.purpose) == ("main", "tracked")


def test_a_label_has_the_first_tags_and_counts_the_others():
    sha = "4f1c09a2b3" + "0" * 30
    assert commit_label(sha, list("abcde")) == "4f1c09a2b3 (a, b, c, +2 more)"
    assert (commit_label(None), commit_label("v1", ["v1"])) == ("", "v1")
    sentence = with_commit_labels("aaaaaaaaaa..4f1c09a2b3 (2 commits)", {sha: ["v1"], "2": ["x"]})
    assert sentence == "aaaaaaaaaa..4f1c09a2b3 (v1) (2 commits)"

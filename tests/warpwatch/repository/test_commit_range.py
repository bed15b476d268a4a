import pytest
from processes import Repository

from warpwatch.model.errors import BadInput
from warpwatch.repository.commit_range import list_range


@pytest.fixture
def history(tmp_path):
    """Five commits on main, of which the last is a merge, and a release branch off the second."""
    repository = Repository(tmp_path / "kernels")
    main = [repository.commit({"news": str(number)}) for number in range(4)]
    repository.git("tag", "-am", "first", "v0", main[0])
    repository.git("checkout", "-qb", "release", main[1])
    release = repository.commit({"version": "1"})
    repository.git("tag", "v1")
    repository.git("checkout", "-qb", "idea", main[2])
    repository.commit({"idea": ""})
    repository.git("checkout", "-q", "main")
    repository.git("merge", "-q", "--no-ff", "-m", "Take the idea", "idea")
    return repository, [*main, repository.git("rev-parse", "HEAD")], release


def test_a_merge_is_one_commit_and_a_side_branch_lends_its_tag_to_where_it_forked(history):
    repository, main, _ = history
    commits = list_range(repository.folder, main[0], main[4])
    assert [commit.sha for commit in commits] == main
    assert [commit.tags for commit in commits] == [["v0"], ["v1"], [], [], []]
    assert (commits[4].subject, commits[4].author) == ("Take the idea", "Tester")


def test_either_end_may_be_on_a_side_branch(history):
    repository, main, release = history
    assert [c.sha for c in list_range(repository.folder, release, main[4])] == main[1:]
    commits = list_range(repository.folder, main[0], release)
    assert [(c.sha, c.tags) for c in commits] == [
        (main[0], ["v0"]),
        (main[1], []),
        (release, ["v1"]),
    ]


def test_a_range_that_is_empty_reversed_or_unrelated_is_refused(history):
    repository, main, _ = history
    repository.git("checkout", "-q", "--orphan", "pages")
    unrelated = repository.commit({"index": ""})
    problems = {main[2]: "both ends", main[0]: "older commit first", unrelated: "share no commit"}
    for last, problem in problems.items():
        with pytest.raises(BadInput, match=problem):
            list_range(repository.folder, main[2], last)

import pytest
from processes import Repository

from warpwatch.repository.git import first_parents
from warpwatch.repository.web_links import pages_of, repository_page


@pytest.mark.parametrize(
    ("remote", "page"),
    [
        ("git@github.com:Team/Kernels.git", "https://github.com/Team/Kernels"),
        ("ssh://git@ssh.github.com:443/team/k.git", "https://github.com/team/k"),
        ("ssh://git@git.test:2222/group/sub/k/", "https://git.test/group/sub/k"),
        ("https://ci:se@cret@git.test:8443/team/k.git", "https://git.test:8443/team/k"),
        ("https://git.test/team/k?token=secret", None),
        ("https://git.test/team/k>|<!channel", None),
        ("work:team/k.git", None),
        ("/srv/git/k.git", None),
        ("file:///srv/git/k.git", None),
    ],
)
def test_a_remote_leads_to_a_page_without_credentials(remote, page):
    assert repository_page(remote) == page


@pytest.mark.parametrize(
    ("host", "subject", "body", "commit", "pull_request"),
    [
        ("git.test", "Merge pull request #7 from ann/tiles", "", "commit/c", "pull/7"),
        ("git.test", 'Revert "Tile it (#7)" (#9)', "", "commit/c", "pull/9"),
        ("git.test", "Fix #7", "https://other.test/pull/7", "commit/c", None),
        ("git.test", "Merge", "See merge request team/k!7", "-/commit/c", "-/merge_requests/7"),
        ("gitlab.com", "Merge", "See merge request other/k!7", "-/commit/c", None),
        ("gitlab.com", "Tile it (#7)", "", "-/commit/c", None),
        ("bitbucket.org", "Merged in a (pull request #7)", "", "commits/c", "pull-requests/7"),
    ],
)
def test_a_message_names_its_pull_request(host, subject, body, commit, pull_request):
    page = f"https://{host}/team/k"
    expected = (f"{page}/{commit}", pull_request and f"{page}/{pull_request}")
    assert pages_of(page, "c", subject, body) == expected


def test_each_commit_of_a_range_gets_the_links_of_its_own_message(tmp_path):
    repository, page = Repository(tmp_path / "k"), "https://git.test/team/k"
    trailer = ("-m", "Two\nlines.", "-m", "See merge request team/k!7")
    shas = [repository.commit({"a": str(n)}, *trailer * (n == 1)) for n in range(3)]
    commits = first_parents(repository.folder, shas[0], shas[2], page)
    assert [(c.sha, c.subject, c.pull_request_url) for c in commits] == [
        (shas[0], "change 1", None),
        (shas[1], "change 2", f"{page}/-/merge_requests/7"),
        (shas[2], "change 3", None),
    ]

import pytest

from warpwatch.model.errors import BadInput
from warpwatch_orchestrator.render.comparison_markdown import as_markdown
from warpwatch_orchestrator.store.projects.shared_rows import project_id
from warpwatch_orchestrator.store.projects.tags import record_tags
from warpwatch_orchestrator.store.sql.database import write_transaction

OLD, NEW, UNMEASURED = "abcd" * 10, "ef01" * 10, "2345" * 10


@pytest.fixture
def tag(database):
    def tag(targets, project="default"):
        with write_transaction(database) as connection:
            record_tags(connection, project_id(connection, project), targets)

    return tag


def test_a_tag_stands_for_its_commit_in_its_own_project(store, ask, tag):
    store({"mm": 1}, sha=OLD)
    store({"mm": 2}, sha=NEW)
    store({"mm": 1}, sha=NEW, project="other")
    tag({"release/1.0": OLD, "v2": NEW, "`@team`": NEW, "v3": UNMEASURED, "2027": NEW})
    tag({"v2": NEW, "secret-1.0": NEW}, "other")
    found = ask("release/1.0", "v2", project="default")
    assert (found.a.job, found.b.job, found.verdict, found.notes) == (1, 2, "fail", [])
    assert (found.a.tags, found.b.tags) == (["release/1.0"], ["v2", "2027", "`@team`"])
    assert "`` job 2 · default · ef01ef01ef (v2, 2027, `@team`) on main · H100 ``" in as_markdown(
        found, everything=False
    )
    assert ask(1, "v2").b.job == ask("refs/tags/2027").b.job == 2
    for names, complaint in [
        (("release/1.0", "v2"), "ambiguous: tag v2 in project default .* or add --project"),
        (("release/1.1", 2), r'Did you mean "release/1\.0"'),
        (("secret-1.1", "release/1.0"), "Give the id of a job"),
        (("secret-1.1",), "Give the id of a job"),
        (("v3", 2), "on the commit 2345234523, which has no finished job in project default"),
        (("2027", "release/1.0"), "no job 2027. .* write refs/tags/2027"),
    ]:
        with pytest.raises(BadInput, match=complaint):
            ask(*names)


def test_a_tag_does_not_take_over_a_name_that_has_another_meaning(store, ask, tag):
    store({"mm": 1}, sha=OLD)
    store({"mm": {"default": 1, "fast": 1}}, sha=NEW, branch="stable", models=("H100", "A100"))
    tag(dict.fromkeys(["2", "stable", "ef01", "default", "fast", "H100", "A100"], OLD))
    for names, meaning in [
        ((1, 2), "a job's id"),
        (("main", "stable"), "a branch"),
        (("main", "ef01"), "the start of a commit's hash"),
        (("default", "fast"), "a variant"),
        (("H100", "A100"), "a device model"),
    ]:
        found = ask(*names)
        assert found.b.job == 2
        assert f"taken as {meaning}, but is also a tag" in found.notes[-1]
        assert ask(2, f"refs/tags/{names[1]}").b.job == 1
    tag({"stable": NEW})
    assert ask("main", "stable").notes == []

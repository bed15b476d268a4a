"""Queries of a repository's history. `environ` comes last, so `Fleet.on_node` can run them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from warpwatch.model.errors import NoVerdict
from warpwatch.repository import commit_range, git
from warpwatch.repository.commit_range import TaggedCommit
from warpwatch.repository.git import RangeCommit
from warpwatch.repository.web_links import repository_page
from warpwatch.specs.provenance import Provenance

from .checkouts import Source, source_at
from .local_clones import local_clone
from .user_environment import node_environ


def resolve(
    url: str, ref: str | None, tracked: str | None, environ: Mapping[str, str] | None
) -> Provenance:
    """Returns the commit that `ref` points to, and how it relates to the `tracked` branch."""
    with _source(url, environ) as source:
        return source.resolve(ref, tracked)


def between(url: str, good: str, bad: str, environ: Mapping[str, str] | None) -> list[RangeCommit]:
    """Returns the first-parent commits from the commit `good` to the ref `bad`, oldest first."""
    with _source(url, environ) as source, source.history(good, bad) as history:
        local = local_clone(url, node_environ(environ))
        remote = local.remotes[local.origin] if local and local.origin else url
        return git.first_parents(*history, repository_page(remote))


def list_range(
    url: str, first: str, last: str, environ: Mapping[str, str] | None
) -> list[TaggedCommit]:
    """Returns the commits of the range from the ref `first` to the ref `last`, oldest first."""
    with _source(url, environ) as source, source.history(first, last) as history:
        return commit_range.list_range(*history)


@contextmanager
def _source(url: str, environ: Mapping[str, str] | None) -> Iterator[Source]:
    try:
        yield source_at(url, node_environ(environ))
    except OSError as error:
        raise NoVerdict(f"cannot keep a copy of {url}: {error}") from None

"""Requests to retire, restore, join or unjoin series, from a command or over HTTP."""

from typing import Annotated

from pydantic import Field, StrictBool, StrictInt

from .fields import Name, Strict, Text

_Id = Annotated[StrictInt, Field(ge=1, lt=2**63)]
_Pairs = Annotated[tuple[Text, ...], Field(max_length=16)]


class SeriesChoice(Strict):
    """Names series by their ids, or by the filters of `GET /series`. Filters need `project`."""

    series: Annotated[tuple[_Id, ...], Field(max_length=10_000)] = ()
    project: Name | None = None
    benchmark: Text | None = None
    param: _Pairs = ()
    """Each item is NAME=VALUE."""
    mode: Text | None = None
    cache: Text | None = None
    variant: Text | None = None
    device: Text | None = None
    metric: Text | None = None
    dry_run: StrictBool = False

    @property
    def has_cell_filters(self) -> bool:
        cell = (self.benchmark, self.mode, self.cache, self.variant, self.device)
        return any((*cell, *self.param))


class RetirementRequest(SeriesChoice):
    """Retires or restores series. `alert` names all the series of that alert's cells."""

    alert: _Id | None = None
    all_metrics: StrictBool = False
    """Adds the other series of the chosen series' cells."""


class JoinRequest(Strict):
    """Joins the series `old` and `new`, or all that match in a `project` and a `benchmark`."""

    old: _Id | None = None
    new: _Id | None = None
    project: Name | None = None
    benchmark: Text | None = None
    """The benchmark's present name."""
    renamed_from: Text | None = None
    """Its previous name."""
    new_param: _Pairs = ()
    """NAME=VALUE: a param that the old cells lack, and the value that they were measured with."""
    old_param: _Pairs = ()
    """NAME=VALUE: a param that the new cells lack, and the value that they are measured with."""
    renamed_param: _Pairs = ()
    """OLD=NEW: the previous and the present name of a param."""
    dry_run: StrictBool = False

    @property
    def describes_a_change(self) -> bool:
        return any((self.renamed_from, *self.new_param, *self.old_param, *self.renamed_param))

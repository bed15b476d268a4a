"""The client's methods that read, retire and join series."""

from collections.abc import Iterable, Iterator, Sequence

from warpwatch.client.transport import Record, param_filters, without_none
from warpwatch.model.json_values import Json

from .base import ClientBase, checked_id


class SeriesMethods(ClientBase):
    def series(self, **filters: Json) -> Iterator[Record]:
        """Lists series, each with its current baseline.

        Filters: project, benchmark, params (a dict), mode, cache, variant, device, metric.
        `status` is active (the default), retired, all (both), or joined (the old sides of joins).
        """
        return self._http.items("series", "series", filters)

    def points(self, series_id: int, *, purpose: str | None = None) -> Iterator[Record]:
        """Lists a series' values, latest first: by commit, and then by time of measurement."""
        return self._http.items(
            f"series/{checked_id(series_id)}/points", "points", {"purpose": purpose}
        )

    def steps(self, series_id: int) -> Record:
        """Returns the `series`, and the `steps` (change points) in its whole history."""
        return self._http.get(f"series/{checked_id(series_id)}/steps")

    def history(self, series_id: int, limit: int | None = None) -> Record:
        """Returns a series' latest values, oldest first.

        It includes their noise bands, the steps, the failures and the changes of environment.
        """
        return self._http.get(f"series/{checked_id(series_id)}/history", limit=limit)

    def sparklines(self, series_ids: Iterable[int], limit: int = 30) -> Record:
        """Returns the latest tracked values of up to 100 series, oldest first."""
        return self._http.get("sparklines", series=list(map(checked_id, series_ids)), limit=limit)

    def facets(
        self, project: str | None = None, benchmark: str | None = None, **filters: Json
    ) -> Record:
        """Returns the values that the cell filters can take. Filters: job, variant, device.

        `status` is as for `series`.
        """
        return self._http.get("facets", project=project, benchmark=benchmark, **filters)

    def retire_series(self, *series_ids: int, **options: Json) -> Record:
        """Takes series out of the lists, and closes their alerts. Returns what was retired.

        Instead of ids, give an `alert`, or a `project` and the filters of `series`.
        Options: all_metrics (adds the other series of the same cells), dry_run.
        """
        return self._change_series("retire", series_ids, options)

    def restore_series(self, *series_ids: int, **options: Json) -> Record:
        """Undoes `retire_series`, and takes the same arguments."""
        return self._change_series("restore", series_ids, options)

    def join_series(
        self, old: int | None = None, new: int | None = None, **options: Json
    ) -> Record:
        """Makes the series `new` continue the history of `old`. Returns the `joins` and `alerts`.

        Instead of ids, give a `project`, a `benchmark` and what has changed: `renamed_from` (a
        name), or `new_param`, `old_param` or `renamed_param` (lists such as `["dtype=fp32"]`).
        Option: dry_run.
        """
        body = {"old": old and checked_id(old), "new": new and checked_id(new), **options}
        return self._http.request_json("POST", "series/join", body=without_none(body), is_slow=True)

    def unjoin_series(self, *series_ids: int, **options: Json) -> Record:
        """Undoes `join_series`. Give ids, or a `project` and filters. Option: dry_run."""
        return self._change_series("unjoin", series_ids, options)

    def _change_series(self, action: str, ids: Sequence[int], options: dict[str, Json]) -> Record:
        params = [*(options.pop("param", None) or ()), *param_filters(options.pop("params", {}))]
        body = {"series": list(map(checked_id, ids)), "param": params, **without_none(options)}
        return self._http.request_json("POST", f"series/{action}", body=body, is_slow=True)

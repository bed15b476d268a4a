"""The client's methods that read, import and export results."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from warpwatch.client.result_files import (
    Paths,
    as_dataframe,
    as_one_file,
    codebase_of_import,
    tags_of_import,
)
from warpwatch.client.transport import (
    Record,
)
from warpwatch.model.json_values import Json

from .base import ClientBase, checked_id, path_segment

if TYPE_CHECKING:
    import pandas


class ResultMethods(ClientBase):
    def results(self, job_id: int | None = None, **filters: Json) -> Iterator[Record]:
        """Lists one job's results in order, or the results of all jobs, newest first.

        `details=True` adds samples and logs.
        Filters: project, benchmark, params (a dict), mode, cache, variant, device, status.
        """
        path = "results" if job_id is None else f"jobs/{checked_id(job_id)}/results"
        return self._http.items(path, "results", filters)

    def reruns(self, job_id: int, **filters: Json) -> Iterator[Record]:
        """Lists the re-runs that confirmed or cleared a job's suspects. Filters: see `results`."""
        return self._http.items(f"jobs/{checked_id(job_id)}/reruns", "results", filters)

    def result(self, result_id: int) -> Record:
        """Returns a result, with its samples and log."""
        return self._http.get(f"results/{checked_id(result_id)}")

    def log(self, result_id: int) -> str:
        """Returns what the cell printed while this result was measured."""
        return self._http.request("GET", f"results/{checked_id(result_id)}/log").text

    def samples(self, result_id: int) -> dict[str, list[float]]:
        """Returns a result's individual timings in seconds, by metric."""
        return dict(self._http.get(f"results/{checked_id(result_id)}/samples")["samples"])

    def values(self, job_id: int, benchmark: str | None = None, limit: int | None = None) -> Record:
        """Returns the values and changes of one benchmark's cells (by default, the job's first)."""
        return self._http.get(f"jobs/{checked_id(job_id)}/values", benchmark=benchmark, limit=limit)

    def roofline(self, job_id: int, limit: int | None = None) -> Record:
        """Returns the FLOP/s and bandwidth of a job's cells, and the peak rates of their GPUs."""
        return self._http.get(f"jobs/{checked_id(job_id)}/roofline", limit=limit)

    def graphs(self, job_id: int, limit: int | None = None, order: str = "best") -> Record:
        """Returns where CUDA graphs helped in a job, and where they could not be used.

        `limit` applies to each list of cells. `order="worst"` puts the lowest speed-ups first.
        """
        return self._http.get(f"jobs/{checked_id(job_id)}/graphs", limit=limit, order=order)

    def builds(self) -> Record:
        """Returns the `builds` of torch and the GPU `devices` that jobs have used recently."""
        return self._http.get("builds")

    def environments(self, **filters: Json) -> Iterator[Record]:
        """Lists the environments of results. Filters: job, gpu, host, driver, torch."""
        return self._http.items("environments", "environments", filters)

    def environment(self, environment_id: str) -> Record:
        """Returns the `facts` of one environment: its GPU, driver, library versions and host."""
        return self._http.get(f"environments/{path_segment(environment_id)}")

    def import_files(self, files: Paths | str | os.PathLike[str], /, **options: Json) -> Record:
        """Imports other tools' results, or an export. `options` are `warpwatch import`'s flags.

        Returns what was `imported`, the latest `job`, its `results` and the `alerts`.
        """
        paths = [files] if isinstance(files, str | os.PathLike) else files
        if not options.get("project"):
            options["codebase"] = codebase_of_import(paths).for_a_url()
        tags = tags_of_import(paths) or None
        if tags:
            options["git_tags_line"] = True
        with as_one_file(paths) as (file, name):
            return self._http.request_json(
                "POST", "imports", query={"name": name, **options}, body=tags, file=file
            )

    def export(self, format: str = "jsonl", **filters: Json) -> Iterator[bytes]:
        """Yields results as the chunks of a jsonl, csv, parquet or pytorch-v3 file.

        Filters: project, job, benchmark, since, commit (a hash prefix or a tag).
        """
        return self._http.download("export", {"format": format, **filters})

    def dataframe(self, **filters: Json) -> "pandas.DataFrame":
        """Returns a row for each value, and a column such as `params.n` for each axis.

        Filters: see `export`.
        """
        return as_dataframe(b"".join(self.export("parquet", **filters)))

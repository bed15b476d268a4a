"""Keeps runners alive between requests, one for each interpreter, set of variables and imports."""

from collections.abc import Collection, Mapping, Sequence

from warpwatch.model.json_values import canonical_json

from .runner_process import RunnerProcess

# Each runner has its own copy of torch.
_MAX_RUNNERS = 4


class RunnerPool:
    """The arguments are those of `RunnerProcess`."""

    def __init__(
        self,
        environ: Mapping[str, str],
        cores: Collection[int] = (),
        open_files: int | None = None,
        fork_server: str | None = None,
    ) -> None:
        self._environ, self._cores, self._open_files = dict(environ), cores, open_files
        self.fork_server = fork_server
        self._runners: dict[str, RunnerProcess] = {}
        """The least recently used comes first."""

    def get(
        self,
        variables: Mapping[str, str] | None = None,
        python: str | None = None,
        imports: Sequence[str] = (),
    ) -> RunnerProcess:
        """Returns a live runner for those settings, starting one if needed.

        torch reads its variables only once, and a runner keeps the `imports` that it is asked for.
        """
        variables = dict(variables or {})
        key = canonical_json([variables, python, list(imports)])
        runner = self._runners.pop(key, None)
        if runner is None or not runner.is_alive:
            if runner:
                runner.close()
            environ = self._environ | variables
            fork_server = None if variables or python else self.fork_server
            runner = RunnerProcess(environ, self._cores, python, self._open_files, fork_server)
        self._runners[key] = runner
        if len(self._runners) > _MAX_RUNNERS:
            self.discard(next(iter(self._runners.values())))
        return runner

    def discard(self, runner: RunnerProcess) -> None:
        self._runners = {key: kept for key, kept in self._runners.items() if kept is not runner}
        runner.close()

    def close(self) -> None:
        """Stops all runners. The pool can still start new ones."""
        while self._runners:
            self._runners.popitem()[1].close()

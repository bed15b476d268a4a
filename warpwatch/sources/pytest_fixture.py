"""The `benchmark` fixture, and the options and hooks of pytest-benchmark that projects rely on."""

import statistics
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import pytest

from warpwatch.authoring.case import Case
from warpwatch.devices.launch import eager_launch
from warpwatch.model.errors import BadInput, Unsupported
from warpwatch.model.result import Result

from .adapters.timed_call import case_of
from .program import Measure

_FLAGS = "disable enable only skip disable-gc autosave save-data verbose quiet"
_OPTIONS = """min-time max-time min-rounds timer calibration-precision warmup warmup-iterations save
json compare compare-fail cprofile cprofile-loops cprofile-top cprofile-dump storage time-unit netrc
sort group-by columns name histogram"""
_HOOKS = """scale_unit generate_machine_info update_machine_info generate_commit_info
update_commit_info group_stats generate_json update_json compare_machine_info"""


class BenchmarkFixture:
    """What a test gets as `benchmark`. It has the interface of pytest-benchmark's fixture."""

    disabled, enabled = False, True

    def __init__(self, item: pytest.Item, measure: Measure, *, is_eager: bool) -> None:
        marker, callspec = item.get_closest_marker("benchmark"), getattr(item, "callspec", None)
        self.name, self.fullname = item.name, item.nodeid
        self.param, self.params = getattr(callspec, "id", None), getattr(callspec, "params", None)
        self.group: str | None = marker.kwargs.get("group") if marker else None
        self.extra_info: dict[str, Any] = {}
        self.stats: _Statistics | None = None
        self.result: Result | None = None
        self.error: BaseException | None = None
        """Why measuring failed. It is kept here because the test may catch it."""
        self._measure, self._is_eager = measure, is_eager

    def __call__(
        self, function_to_benchmark: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        return self._run(case_of(function_to_benchmark, args, kwargs))

    def pedantic(
        self,
        target: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        """`setup` and `teardown` run around every call. warpwatch chooses the number of calls."""
        if not (setup or teardown):
            return self._run_without_setup(case_of(target, args, kwargs))
        current: list[Any] = [args, kwargs or {}]
        is_set_up = False

        def clean_up() -> None:
            if teardown and is_set_up:
                teardown(*current[0], **current[1])

        def reset() -> None:
            nonlocal is_set_up
            clean_up()
            is_set_up = True
            if setup and (fresh := setup()):
                if not self._is_eager:
                    raise Unsupported("its `setup` returns new arguments for each call")
                current[:] = fresh

        output = self._run(Case(lambda: target(*current[0], **current[1]), reset=reset))
        clean_up()
        return output

    def weave(self, *_: Any, **__: Any) -> None:
        raise Unsupported("warpwatch does not support `benchmark.weave`")

    patch = weave

    def _run_without_setup(self, case: Case) -> Any:
        """Explains the failure of a call that works only once, as `rounds=1` allows."""
        try:
            eager_launch(case).once()
            return self._run(case)
        except (LookupError, StopIteration, ValueError, OSError) as error:
            if error is not self.error:
                raise
            self.error = BadInput(
                f"it worked once, and then raised {type(error).__name__}: {error}. warpwatch makes "
                "the call many times, so give `pedantic` a `setup` that restores its inputs"
            )
            raise self.error from error

    def _run(self, case: Case) -> Any:
        """Measures the case, and returns the output of one more call for the test to check."""
        if self.result:
            raise RuntimeError("the `benchmark` fixture can be used only once in a test")
        try:
            self.result = self._measure(lambda: case)
        except BaseException as error:
            self.error = error
            raise
        samples = self.result.samples
        self.stats = _Statistics(samples.get("gpu_time") or samples.get("wall_time") or [1.0])
        return eager_launch(case).once()


class _Statistics(dict[str, Any]):
    """`benchmark.stats`. A test reads it as `stats["mean"]`, or as `stats.stats.mean`."""

    def __init__(self, seconds: list[float]) -> None:
        mean = statistics.fmean(seconds)
        super().__init__(min=min(seconds), max=max(seconds), mean=mean, ops=1 / mean, data=seconds)
        self.update(median=statistics.median(seconds), stddev=statistics.pstdev(seconds))
        self.update(rounds=len(seconds), total=sum(seconds))
        self.stats, self.iterations = SimpleNamespace(**self), 1


class PytestBenchmarkSettings:
    """A plugin that accepts pytest-benchmark's options, hooks and marker, and ignores them."""

    def pytest_addoption(self, parser: pytest.Parser) -> None:
        for name in _FLAGS.split():
            parser.addoption(f"--benchmark-{name}", action="store_true")
        for name in _OPTIONS.split():
            parser.addoption(f"--benchmark-{name}", nargs="?")

    def pytest_addhooks(self, pluginmanager: pytest.PytestPluginManager) -> None:
        def hook(  # It has every parameter that one of the hooks has.
            config: Any,
            unit: Any,
            benchmarks: Any,
            best: Any,
            worst: Any,
            sort: Any,
            machine_info: Any,
            commit_info: Any,
            group_by: Any,
            include_data: Any,
            output_json: Any,
            benchmarksession: Any,
            compared_benchmark: Any,
        ) -> None: ...

        hooks = SimpleNamespace(
            **{f"pytest_benchmark_{name}": pytest.hookspec(hook) for name in _HOOKS.split()}
        )
        pluginmanager.add_hookspecs(hooks)  # type: ignore[arg-type]

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "benchmark: the group and settings of a benchmark.")

"""Finds the tests in a log of nccl-tests' standard output.

Launchers put a prefix before each line, and NCCL prints its own messages between the lines and
into the middle of rows. Lines that are not known are skipped.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from warpwatch.model.errors import BadInput

from ..rows import ANSI_COLOR
from .records import NcclTest, Rank, nccl_version
from .table import Table, are_values, starts_row

_HEADER = r"(size|bytes)\s+(count|N)\s+type\s+(\w+\s+){0,2}(cpu)?time\s+algbw\s+busbw\s"
NCCL_TESTS_OUTPUT = re.compile(rf"nThread \d+ nGpus \d+ minBytes|{_HEADER}")
"""Matches text that only nccl-tests prints."""

_MAX_LINE_LENGTH, _MAX_MEASUREMENTS = 4096, 1_000_000
# `mpirun --tag-output` also tags each later part of a line.
_MPI_TAG = re.compile(r"\[\d+,\d+\]\s?<std(out|err)>:")
# A name in brackets, a CI system's timestamp, or the task number of `srun --label`.
_PREFIX = re.compile(r"\s*(\[[^\]]*\] |\d{4}-\d\d-\d\dT\S+ |\d+: )*")
_FAILURE = re.compile(r"Test ((NCCL|CUDA) failure|timeout).*")
# What follows the host's name in a message, such as `node1:4242:4250 [0] NCCL INFO ...`.
_MESSAGE = re.compile(rf":\d+:\d+ \[\d+\] .{{0,100}}?NCCL (INFO|WARN)|: {_FAILURE.pattern}")
_NCCL_VERSION = re.compile(r"NCCL version (\d+\.\d+\.\d+)")
_COMMAND = re.compile(r"\b[a-z_]{1,20}_perf(_mpi)?(?=\s|$)")
_RANK = re.compile(
    r"#\s*Rank\s+(?P<rank>\d{1,9})(\s+Group\s+(?P<group>\d{1,9}))?(\s+Pid\s+(?P<pid>\d{1,9}))?"
    r"\s+on\s+(?P<host>\S+)\s+device\s+\d+\s+\[[^\]]*\](?P<gpu>.*)"
)
# The lines that open a test, in the order in which they are printed. Each may be missing.
_OPENING = re.compile(
    r"(?P<version># nccl-tests version )|(?P<program># Collective test starting: )"
    r"|(?P<options>(# )?nThread \d+ nGpus )|(?P<devices># Using devices)"
)


def parse_log(lines: Iterable[str], note: Callable[[str], None]) -> Iterator[NcclTest]:
    """Yields each test in the log. `note` is told of rows that cannot be read."""
    parser = _LogParser(note)
    for number, line in enumerate(lines, 1):
        if finished := parser.add_line(number, line[:_MAX_LINE_LENGTH]):
            yield finished
    yield parser.finish_test()


class _LogParser:
    def __init__(self, note: Callable[[str], None]) -> None:
        self._note, self._line = note, 0
        self._test = NcclTest()
        self._table: Table | None = None
        self._stage = 0
        """The position in `_OPENING` of the test's latest opening line."""
        self._echoed_program: str | None = None
        """The program in a command line that the log shows, for the next test."""
        self._row: list[str] = []
        """The words of a row that is not complete yet. It began on `_row_line`."""
        self._row_line = 0

    def add_line(self, number: int, line: str) -> NcclTest | None:
        """Returns the previous test if this line begins another one."""
        self._line, finished = number, None
        if version := _NCCL_VERSION.search(line):
            self._test.versions["nccl"] = version[1]
        if failure := _FAILURE.search(line):
            self._test.failure = self._test.failure or failure[0].strip()
        text = self._without_noise(line)
        if opening := _OPENING.match(text):
            stage = list(_OPENING.groupindex).index(str(opening.lastgroup)) + 1
            if stage <= self._stage or self._table:
                finished = self.finish_test()
            self._stage = stage
            self._read_opening(str(opening.lastgroup), text, text[opening.end() :])
        elif re.match(rf"#\s*{_HEADER}", text):
            if self._test.measurements:  # Someone has cut the opening lines from the log.
                finished = self.finish_test()
                self._test.ranks = finished.ranks
                self._test.gpus_per_process = finished.gpus_per_process
            self._read_header(text[1:].split())
        elif text and not self._read_row(text.split()):
            self._read_other_line(text)
        return finished

    def finish_test(self) -> NcclTest:
        self._drop_row()
        finished, self._test = self._test, NcclTest(self._line)
        self._table, self._stage = None, 0
        return finished

    def _without_noise(self, line: str) -> str:
        """The part of the line that nccl-tests printed."""
        line = _MPI_TAG.sub("", ANSI_COLOR.sub("", line))
        if message := _MESSAGE.search(line):
            line = line[: message.start()]
            if not (self._table and " " in line.strip()):
                return ""
            # No space separates the last value of a row from the host's name.
            hosts = [rank.host for rank in self._test.ranks.values() if line.endswith(rank.host)]
            line = line.removesuffix(max(hosts, key=len)) if hosts else line.rpartition(" ")[0]
        return _PREFIX.sub("", line, count=1).strip()

    def _read_opening(self, kind: str, text: str, rest: str) -> None:
        test = self._test
        if self._echoed_program:
            test.program, self._echoed_program = test.program or self._echoed_program, None
        if kind == "version":
            test.versions["nccl_tests"] = rest.partition(" ")[0]
            if code := _number_after("nccl-library=", text):
                test.versions["nccl"] = nccl_version(code)
        elif kind == "program":
            test.program = rest
        elif kind == "options":
            gpus = _number_after("nThread ", text) * _number_after("nGpus ", text)
            test.gpus_per_process = max(gpus, 1)
            test.set_options(
                agg_iters=_number_after("agg iters: ", text),
                unalign=_number_after("unalign: ", text),
                graph=_number_after("graph: ", text),
            )

    def _read_header(self, names: list[str]) -> None:
        self._table = Table(names)
        self._test.has_deltas = self._table.has_deltas
        self._test.has_total_sizes = not self._table.is_oldest_layout

    def _read_row(self, words: list[str]) -> bool:
        """Reads a row, or the next part of one. Returns False if the words are neither."""
        if self._table and starts_row(words):
            self._drop_row()
            self._row, self._row_line = words, self._line
        elif self._table and self._row and are_values(words) and len(self._row) < _MAX_LINE_LENGTH:
            self._row += words
        else:
            return False
        if measurements := self._table.parse_row(self._row):
            self._test.measurements += measurements
            self._row = []
        if len(self._test.measurements) > _MAX_MEASUREMENTS:
            raise BadInput(f"line {self._line}: a test may have {_MAX_MEASUREMENTS:,} values.")
        return True

    def _drop_row(self) -> None:
        """Ends a row that is incomplete. If the program has failed, this is where it did."""
        if self._row and self._table and self._test.failure:
            self._test.measurements += self._table.parse_failed_row(self._row)
        elif self._row:
            self._note(f"line {self._row_line}: the row is incomplete or damaged, and is left out.")
        self._row = []

    def _read_other_line(self, text: str) -> None:
        if rank := _RANK.match(text):
            pid, group = int(rank["pid"] or 0), int(rank["group"] or 0)
            self._test.ranks[int(rank["rank"])] = Rank(
                rank["host"], pid, group, rank["gpu"].strip()
            )
        elif text.startswith("# Blocking Enabled"):
            self._test.settings["blocking"] = True
        elif outcome := re.match(r"#?\s*Out of bounds values\s*: \d+ (OK|FAILED)", text):
            self._test.passed = outcome[1] == "OK"
        elif "test concluded" not in text and (command := _COMMAND.search(text)):
            # In the middle of a test, such a name is part of a message and not of a command.
            is_between_tests = self._test.passed is not None or not (self._stage or self._table)
            self._echoed_program = command[0] if is_between_tests else None


def _number_after(label: str, text: str) -> int:
    """The integer that follows `label`, or 0 if this version does not print it."""
    match = re.search(f"{label}([0-9]{{1,9}})", text)
    return int(match[1]) if match else 0

"""Opens result files as text, JSON or CSV. A file may be plain, gzipped or inside a zip."""

import gzip
import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, TextIO

from warpwatch.model.errors import BadInput
from warpwatch.model.json_values import Json
from warpwatch.specs.text_encoding import detect_encoding

from .json_records import parse_json
from .nccl.log import NCCL_TESTS_OUTPUT
from .sheets import Sheet
from .size_limits import MAX_BYTES, TOO_LARGE, SizeLimits

_MAX_DOCUMENT_BYTES = 256 * 2**20
"""The limit for a JSON document or a file of samples. Both are read into memory whole."""
_MAX_LINE_LENGTH = 16 * 2**20
_HEAD_LENGTH, _CHUNK_BYTES, _ENCODING_SAMPLE_BYTES = 2**18, 2**20, 2**21
_GZIP_MAGIC, _ZIP_MAGIC, _PARQUET_MAGIC = b"\x1f\x8b", b"PK\x03\x04", b"PAR1"
_ZIP_ENCRYPTED_FLAG = 1
_MAX_NOTES = 20
_NOT_RESULTS = re.compile(r"-bin/|\.(png|html|svg|bin|md)$|(^|/)(\.|__MACOSX)")
# Some C++ reporters print `nan` and `inf`. Python's parser accepts only `NaN` and `Infinity`.
_BARE_NUMBER = re.compile(r'(?<=": )(-?)(nan|inf)(?=,?\s*$)', re.MULTILINE)

Opener = Callable[[], IO[bytes]]


class File:
    """One result file. It is opened again for each pass, so a large one is never held in memory."""

    def __init__(
        self,
        name: str,
        opener: Opener,
        read_sibling: Callable[[str], bytes | None],
        limits: SizeLimits,
    ) -> None:
        self.name, self._opener, self._limits = name, opener, limits
        self.read_sibling = read_sibling
        """Reads another file, given its path from this file's folder. None if there is none."""
        self.notes: list[str] = []
        """Messages for the user about what was assumed or left out. Add one with `note`."""
        self._size = 0

    def note(self, text: str) -> None:
        """Adds a note, unless it is a repeat or there are too many. Safe to call for every row."""
        if len(self.notes) < _MAX_NOTES and text not in self.notes:
            self.notes.append(text)

    @property
    def stem(self) -> str:
        """The file's name without its folder and extensions."""
        name = posixpath.basename(self.name)
        return re.sub(r"(\.(csv|tsv|txt|jsonl?|js))?(\.gz)?$", "", name, flags=re.I)

    @cached_property
    def head(self) -> str:
        """The start of the text, for recognizing the format."""
        with self._open_text() as text:
            head = text.read(_HEAD_LENGTH)
        if "\0" in head:
            raise BadInput("the file is not text, or is UTF-16 without a BOM. Save it as UTF-8.")
        return head

    def lines(self) -> Iterator[str]:
        with self._open_text() as text:
            for line in iter(partial(text.readline, _MAX_LINE_LENGTH), ""):
                if len(line) == _MAX_LINE_LENGTH:
                    raise BadInput(f"a line has more than {_MAX_LINE_LENGTH >> 20} MiB.")
                yield line

    @property
    def is_json(self) -> bool:
        """True if the text begins as JSON does, or as a script that assigns JSON to a variable."""
        return bool(re.match(r"\s*(\{|\[\s*[\]{]|window\.)", self.head))

    @cached_property
    def document(self) -> Json:
        """The whole file, parsed as JSON. A leading `window.NAME =` is skipped."""
        with self._open_text() as stream:
            if self._size > _MAX_DOCUMENT_BYTES:
                limit = _MAX_DOCUMENT_BYTES >> 20
                raise BadInput(f"a JSON document may have at most {limit} MiB. Split it.")
            text = stream.read()
        if assignment := re.match(r"\s*window\.\w+\s*=", text):
            # Spaces replace the assignment, so that an error's line number stays right.
            text = re.sub(r"\S", " ", assignment[0]) + text[assignment.end() :].rstrip().rstrip(";")
        text = _BARE_NUMBER.sub(lambda m: "NaN" if m[2] == "nan" else f"{m[1]}Infinity", text)
        return parse_json(text)

    @cached_property
    def first_json_line(self) -> Json:
        """The parsed first line if the file is JSON lines, and otherwise None."""
        line, _, rest = self.head.lstrip().partition("\n")
        with suppress(BadInput):
            return parse_json(line) if rest.strip() else None
        return None

    @property
    def first_json(self) -> Json:
        """The first line of JSON lines, or the whole JSON document. None if it is not JSON."""
        return (self.first_json_line or self.document) if self.is_json else None

    def has_json_keys(self, *keys: str) -> bool:
        """True if the file is a JSON object that has all these keys."""
        return isinstance(self.first_json, dict) and self.first_json.keys() >= set(keys)

    @cached_property
    def sheet(self) -> Sheet:
        """The file as CSV. Raises `BadInput` if it has no header row."""
        first_lines = self.head.split("\n")
        if len(self.head) == _HEAD_LENGTH:
            first_lines.pop()  # The last line may be incomplete.
        return Sheet(first_lines, self.lines)

    @cached_property
    def column_names(self) -> list[str]:
        """The CSV header in lower case. Empty if the file is not CSV."""
        with suppress(BadInput):
            return [] if self.is_json else self.sheet.names
        return []

    def close(self) -> None:
        """Frees the cached content."""
        for name in ("head", "document", "first_json_line", "sheet"):
            vars(self).pop(name, None)

    @cached_property
    def _encoding(self) -> str:
        """Checks the whole file against the size limits, and finds its encoding in that pass.

        The encoding is detected from a sample that begins at the first chunk that is not ASCII.
        """
        sample = b""
        with self._open_bytes() as stream:
            for chunk in iter(partial(stream.read, _CHUNK_BYTES), b""):
                self._limits.count(chunk)
                self._size += len(chunk)
                if len(sample) < _ENCODING_SAMPLE_BYTES and (sample or not chunk.isascii()):
                    sample += chunk
        end = len(sample)
        while len(sample) == _ENCODING_SAMPLE_BYTES and not sample[end - 4 : end].isascii():
            end -= 4  # The sample may end inside a character, so cut it after ASCII bytes.
        return detect_encoding(sample[:end]) if sample else "utf-8"

    @contextmanager
    def _open_text(self) -> Iterator[TextIO]:
        try:
            with self._open_bytes() as stream:
                yield io.TextIOWrapper(stream, self._encoding)
        except UnicodeDecodeError as error:
            near = error.object[max(error.start - 20, 0) :][:30].decode(errors="replace").strip()
            raise BadInput(
                f"the text near {near!r} is not UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
            ) from None

    @contextmanager
    def _open_bytes(self) -> Iterator[IO[bytes]]:
        with _explain_read_errors(), self._opener() as raw:
            stream: Any = io.BufferedReader(raw)
            if stream.peek(2).startswith(_GZIP_MAGIC):
                stream = gzip.GzipFile(fileobj=stream)
            yield stream


def open_files(path: Path, name: str) -> list[File]:
    """The file at `path` or, if that is a zip, the result files in it. Errors call it `name`."""
    with _explain_read_errors(f"{name}: "):
        with path.open("rb") as stream:
            magic = stream.read(4)
        archive = zipfile.ZipFile(path) if magic == _ZIP_MAGIC else None
    members = {i.filename: i for i in archive.infolist() if not i.is_dir()} if archive else {}
    if magic == _PARQUET_MAGIC:
        raise BadInput(f"{name}: Parquet cannot be imported. Use jsonl or CSV.")
    if "[Content_Types].xml" in members or "mimetype" in members:  # .xlsx or .ods
        raise BadInput(f"{name}: the file is a workbook. Save the sheet as CSV.")
    if (sum(i.file_size for i in members.values()) or path.stat().st_size) > MAX_BYTES:
        raise BadInput(f"{name}: {TOO_LARGE}")
    if any(info.flag_bits & _ZIP_ENCRYPTED_FLAG for info in members.values()):
        raise BadInput(f"{name}: the zip is encrypted.")
    if not archive:
        read_sibling = partial(_read_from_folder, path.parent)
        return [File(name, lambda: path.open("rb"), read_sibling, SizeLimits())]
    return files_among({n: (i.file_size, partial(archive.open, i)) for n, i in members.items()})


def files_among(members: Mapping[str, tuple[int, Opener]]) -> list[File]:
    """The result files among `members`, which maps each path to a size and an opener.

    Pictures, nvbench's sample files, and logs other than those of nccl-tests are left out.
    """

    def read_sibling(folder: str, path: str) -> bytes | None:
        size, opener = members.get(posixpath.join(folder, path), (0, None))
        if opener is None or size > _MAX_DOCUMENT_BYTES:
            return None
        with opener() as stream:
            return stream.read()

    limits = SizeLimits()
    return [
        File(name, opener, partial(read_sibling, posixpath.dirname(name)), limits)
        for name, (_, opener) in members.items()
        if not _NOT_RESULTS.search(name) and (not name.endswith(".log") or _is_nccl_log(opener))
    ]


def _is_nccl_log(opener: Opener) -> bool:
    with _explain_read_errors(), opener() as stream:
        chunks = iter(partial(stream.read, _CHUNK_BYTES), b"")
        # Without its zero bytes, ASCII text in UTF-16 is found too.
        texts = (chunk.replace(b"\0", b"").decode(errors="replace") for chunk in chunks)
        return any(map(NCCL_TESTS_OUTPUT.search, texts))


@contextmanager
def _explain_read_errors(place: str = "") -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError) as error:
        cause = getattr(error, "strerror", None) or error
        raise BadInput(f"{place}cannot read it: {cause}.") from None


def _read_from_folder(folder: Path, name: str) -> bytes | None:
    path = folder / name
    is_readable = path.is_file() and path.stat().st_size <= _MAX_DOCUMENT_BYTES
    return path.read_bytes() if is_readable else None

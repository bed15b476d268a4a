"""Where generated stores are kept, so that each is built once."""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

_NOTICE = "Generated for a benchmark of warpwatch itself. No value in this store was measured.\n"


@contextmanager
def folder_for_stores(keep: Path | None) -> Iterator[Path]:
    if keep:
        yield keep.absolute()
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # Under root, PostgreSQL is another user.
        yield Path(folder)


def build_once(folder: Path, build: Callable[[Path], None]) -> None:
    """A build that was interrupted is begun again."""
    begun, built = folder / "BUILDING", folder / "GENERATED"
    if built.exists():
        return
    if begun.exists():
        shutil.rmtree(folder)
    elif folder.exists():
        sys.exit(f"{folder} is there already, and is no generated store. Choose another --keep.")
    folder.mkdir(parents=True)
    begun.write_text(_NOTICE)
    print(f"Generating {folder}", file=sys.stderr)
    began = time.perf_counter()
    build(folder)
    begun.rename(built)
    print(f"  built in {time.perf_counter() - began:.0f} s", file=sys.stderr)

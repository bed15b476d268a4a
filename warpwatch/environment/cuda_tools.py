"""Finds the programs of the CUDA toolkit, such as cuobjdump."""

import importlib.util
import os
import shutil
from pathlib import Path


def find_cuda_tool(name: str) -> str | None:
    """Prefers the toolkit's program to the copy that Triton ships, which may be older."""
    folders = [os.environ.get("PATH", ""), f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"]
    if (triton := importlib.util.find_spec("triton")) and triton.origin:
        folders.append(str(Path(triton.origin).parent / "backends" / "nvidia" / "bin"))
    return shutil.which(name, path=os.pathsep.join(folders))

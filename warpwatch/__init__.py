"""Benchmark GPU kernels and CUDA graphs.

The names in `__all__` are the public Python API. Every submodule is internal.
"""

from warpwatch.definition import Case, Skip, benchmark
from warpwatch.loops import while_loop
from warpwatch.notebook import measure

__all__ = ["Case", "Skip", "benchmark", "measure", "while_loop"]
__version__ = "0.1.0"

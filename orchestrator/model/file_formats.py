"""The names of the formats that can be imported and exported.

`warpwatch --help` imports this module, so it must not import pydantic.
"""

from typing import Literal

Format = Literal[
    "nvbench",
    "google-benchmark",
    "pytest-benchmark",
    "pytorch-v3",
    "triton",
    "tritonbench",
    "github-action-benchmark",
    "liger",
    "flashinfer",
    "table",
    "nccl-tests",
    "warpwatch",
]
"""Each name except `warpwatch` (an export) is a module in formats/readers/, with `_` for `-`."""

ExportFormat = Literal["jsonl", "csv", "parquet", "pytorch-v3"]

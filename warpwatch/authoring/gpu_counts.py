"""The `gpus` option of `@benchmark`, which makes the number of a cell's ranks an axis."""

from collections.abc import Iterable, Mapping

from warpwatch.model.cell import GPUS
from warpwatch.model.errors import BadInput

MAX_GPUS = 64
RANK_PARAMETERS = ("rank", "world_size")
"""The parameters that the set-up of a benchmark with ranks may have, besides `gpus`."""


def gpu_counts(option: object, axes: Mapping[str, object]) -> Iterable[object]:
    """Returns the values of the axis `gpus`. `axes` are the benchmark's other axes."""
    if GPUS in axes:
        raise BadInput(f'gpus= adds the axis "{GPUS}", so remove that from axes.')
    if name := next((name for name in RANK_PARAMETERS if name in axes), None):
        raise BadInput(
            f'with gpus=, set-up gets "{name}" from warpwatch. Rename the axis "{name}".'
        )
    is_list = isinstance(option, Iterable) and not isinstance(option, str | bytes | Mapping)
    return option if is_list else [option]  # type: ignore[return-value]


def check_gpu_count(value: object) -> None:
    if type(value) is not int or not 1 <= value <= MAX_GPUS:
        raise BadInput(
            f"the number of GPUs must be a whole number from 1 to {MAX_GPUS}, not {value!r}."
        )

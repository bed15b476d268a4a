"""Matches a device model against a part of its name, such as `H100`."""

import re


def means_any_gpu(wanted: str) -> bool:
    return wanted.lower() in ("gpu", "cuda")


def device_matches(wanted: str, model: str) -> bool:
    """True if `wanted` occurs in `model` as whole words, so `A10` does not match an A100.

    `gpu` and `cuda` match every GPU.
    """
    if means_any_gpu(wanted):
        return not device_matches("cpu", model)
    # The match must not touch a letter or a digit. Unlike with `\b`, an underscore ends a word.
    return re.search(rf"(?<![^\W_]){re.escape(wanted)}(?![^\W_])", model, re.IGNORECASE) is not None

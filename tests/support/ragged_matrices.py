"""Draws random benchmarks whose cells do not all have the same params, as CSV files to import."""

import csv
import io
import json
import random
from itertools import product

_NAMES = ["n", "m", "block", "provider", "provider", "mode", "params.mode", "a, b", "x.y[0]", "*"]
_VALUE_SETS = [
    [16, 256, 4096, 2**40],
    [0, -1, 0.5, 1e-9],
    ["torch", "triton", "cuDNN", "a,b"],
    [1, "1", 1.0, '"1"', True],
    [None, "", "(none)", "*", "All", "nan"],
    [[1, 2], [1], "(1,2)", {"a": 1}],
    ['"]+datum.value+["', "é\u2028", "<b>"],
]
_KEY_COLUMNS = {
    "mode": ["eager", "cudagraph", ""],
    "variant": ["default", "next"],
    "device": ["NVIDIA H100", "NVIDIA H200"],
}


def ragged_matrix(seed):
    """Returns the number of cells, and a file with two runs of them."""
    draw = random.Random(seed)
    names = dict.fromkeys(draw.sample(_NAMES, draw.randint(1, 4)))
    axes = {name: draw.sample(draw.choice(_VALUE_SETS), draw.randint(1, 3)) for name in names}
    keys = [values[: draw.choice([1, 1, 2, 3])] for values in _KEY_COLUMNS.values()]
    combinations = list(product(product(*axes.values()), product(*keys)))
    absence, failure = draw.choice([0, 0.2, 0.5]), draw.choice([0, 0, 0.3, 0.9])
    cells = {}
    for values, key in draw.sample(combinations, min(len(combinations), draw.randint(1, 40))):
        params = {n: v for n, v in zip(axes, values, strict=True) if draw.random() >= absence}
        cells[json.dumps(params), *key] = None
    unit, text = draw.choice(["us", "GB/s"]), io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["name", "params", *_KEY_COLUMNS, "value", "status", "unit", "date"])
    for day, cell in product(("2026-01-01", "2026-01-02"), cells):
        outcome = (draw.choice([0, 0.01, 1, 1, 5, 20, 9000]), "ok")
        if draw.random() < failure:
            outcome = ("", draw.choice(["error", "skipped"]))
        writer.writerow(["mm", *cell, *outcome, unit, day])
    return len(cells), text.getvalue()

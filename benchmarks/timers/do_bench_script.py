"""A plain script of `do_bench` calls, to time both `python` and `warpwatch run` on.

python benchmarks/timers/do_bench_script.py CALLS
warpwatch run benchmarks/timers/do_bench_script.py -- CALLS
"""

import sys

import torch
from triton.testing import do_bench

for rows in range(256, 256 + 32 * int(sys.argv[1]) // 2, 32):
    x = torch.randn(rows, 1024, device="cuda", dtype=torch.bfloat16)
    for operation in (torch.nn.functional.gelu, torch.nn.functional.normalize):
        print(rows, operation.__name__, do_bench(lambda: operation(x)))  # noqa: B023

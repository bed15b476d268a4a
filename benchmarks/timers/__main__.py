"""warpwatch beside other timers: the same kernels, on one card, in one run.

    python benchmarks/timers [cost] [spread] [matrix] [loop] [memory]

With no part named, all run, in about ten minutes. `cost` includes nvbench if the `cuda-bench`
package is installed. Each part prints Markdown.
"""

import sys

import jobs
import single

PARTS = ["cost", "spread", "matrix", "loop", "memory"]

if __name__ == "__main__":
    parts = sys.argv[1:] or PARTS
    if not set(parts) <= set(PARTS):
        sys.exit(__doc__)
    single.print_machine()
    if "cost" in parts:
        single.cost_and_truth()
    if "spread" in parts:
        single.spread()
    if {"matrix", "loop", "memory"} & set(parts):
        jobs.main(parts)

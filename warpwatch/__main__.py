"""`python -m warpwatch`, the same as the `warpwatch` command."""

import runpy

if __name__ == "__main__":
    runpy.run_module("warpwatch_orchestrator", run_name="__main__")

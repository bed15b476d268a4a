"""Files that were written for `triton.testing.perf_report`, run as they are."""

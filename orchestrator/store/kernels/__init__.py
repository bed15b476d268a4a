"""The kernels of results, and their machine code."""

"""Compares the kernels of two results, down to their machine code, and words what differs."""

"""Parses the output of NVIDIA's nccl-tests, for `readers/nccl_tests.py`."""

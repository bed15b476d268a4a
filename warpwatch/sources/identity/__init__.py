"""Derives a benchmark's name and a cell's params from where a script calls its timer.

`call_identity.py` is the entry point. An identity must be the same in every run and checkout, and
after lines or shapes are added. So it is built from names and values in the code, and never from
positions, counters, addresses or measured times.
"""

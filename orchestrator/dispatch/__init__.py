"""Feeding jobs to workers: the one path that `run`, `submit` and schedules all take."""

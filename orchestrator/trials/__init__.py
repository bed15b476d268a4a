"""Measuring arms in turn: for A against B, for a suspect against its last good run, to bisect."""

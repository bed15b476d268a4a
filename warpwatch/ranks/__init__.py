"""Cells with several ranks: where each rank runs, how they stay in step, and their one result."""

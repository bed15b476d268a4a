"""Ray workers: one actor a device, each supervising the runners that hold users' code."""

"""Talking to a warpwatch server. `ww.Client` is the public part."""

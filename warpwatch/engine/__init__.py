"""Timing one call: the timers, the cache flush, graph capture and the watch on the card."""

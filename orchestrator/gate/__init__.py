"""Comparing two sets of results, for a verdict that CI can act on."""

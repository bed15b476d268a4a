"""Explains what differs between two results: for an alert, a comparison or `warpwatch explain`."""

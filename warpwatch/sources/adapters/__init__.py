"""Puts warpwatch in place of the timers that benchmark files call. See `interception.py`."""

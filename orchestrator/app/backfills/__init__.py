"""Measures past commits, and finds the steps among them. Start reading at `next_job.py`."""

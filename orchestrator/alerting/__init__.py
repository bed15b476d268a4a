"""Judging a job: from its values to suspects, and from their re-runs to alerts."""

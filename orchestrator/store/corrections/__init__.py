"""Excludes and deletes jobs, and renames and deletes projects. `app/corrections/` has the rules."""

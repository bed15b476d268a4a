"""Specs, jobs and their dispatch, the SQL store and the command line."""

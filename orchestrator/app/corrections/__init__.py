"""Corrects stored data: excludes, includes and deletes jobs, and renames and deletes projects."""

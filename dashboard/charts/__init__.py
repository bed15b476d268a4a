"""Altair charts. Columns have fixed names, so that no name of a user's is read as a field."""

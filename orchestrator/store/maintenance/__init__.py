"""Occasional work on a whole database: pruning, copying, restoring and encrypting old secrets."""

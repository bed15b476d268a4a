"""The hardware and software that a result came from."""

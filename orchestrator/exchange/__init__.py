"""Other tools' results in, and ours out."""

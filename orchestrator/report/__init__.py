"""Results, written for people."""

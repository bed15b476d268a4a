"""Where benchmarks come from: a `Source` or a `Program` for each style of file."""

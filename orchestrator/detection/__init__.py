"""Finding regressions: statistics as pure functions, which know no database."""

"""Pure decisions of a backfill: which commits to sample, which gaps to search, and the search."""

"""`warpwatch demo`: a small project's history, really measured on a private server."""

"""The routes under /api/v1. Each parses, calls one function, and presents."""

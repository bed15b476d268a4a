"""From a spec to stored results."""

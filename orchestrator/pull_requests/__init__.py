"""Posts a comparison to a pull request on GitHub or GitLab, from a CI job."""

"""What a job is asked to do."""

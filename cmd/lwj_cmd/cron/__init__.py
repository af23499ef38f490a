"""Define jobs that run on a schedule, or after other such jobs."""

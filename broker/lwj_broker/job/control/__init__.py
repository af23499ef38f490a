"""What clients ask to be done to jobs."""

"""What clients ask about jobs."""

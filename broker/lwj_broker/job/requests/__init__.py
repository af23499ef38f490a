"""What clients ask about jobs that exist, and ask to be done to them."""

"""What each rank owns, and which of it may be used now."""

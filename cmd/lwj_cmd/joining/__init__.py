"""What `lwj join` does beside the worker's broker."""

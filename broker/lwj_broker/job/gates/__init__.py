"""Where jobs wait before they reach their executor. `queue.Gate` says what a gate does."""

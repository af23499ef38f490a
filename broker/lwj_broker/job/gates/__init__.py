"""Where jobs wait before they reach the scheduler. `manager.Gate` says what a gate does."""

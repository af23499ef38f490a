"""Follow, read and write jobs' control blocks."""

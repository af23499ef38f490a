"""The Python API. No two calls share a connection at once, so it is safe among threads and after a fork."""

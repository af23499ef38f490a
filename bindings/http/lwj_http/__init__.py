"""The HTTP server, an ordinary client of the broker."""

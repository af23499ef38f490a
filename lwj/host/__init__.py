"""Dealing with the host: its processes, control groups, sockets and locks."""

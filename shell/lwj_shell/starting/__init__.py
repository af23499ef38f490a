"""Turning a grant into processes: their commands, environments and limits."""

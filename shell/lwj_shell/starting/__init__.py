"""Turning a start request into processes: their commands, environments and limits."""

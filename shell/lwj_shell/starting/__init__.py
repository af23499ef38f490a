"""What tasks start with: their commands, environments and limits."""

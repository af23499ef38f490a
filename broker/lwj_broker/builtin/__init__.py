"""The small services that every instance has: attributes, barriers, events, `lwj exec` and the log."""

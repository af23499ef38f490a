"""Sweeps, as every client sees them: submitting one, which code it runs, and its results."""

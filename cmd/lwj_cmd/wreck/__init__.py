"""Inspect and control jobs, as Flux 0.11 did."""

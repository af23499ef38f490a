"""Slurm, LSF and Kubernetes: how to submit, poll and cancel there. Every call to an engine blocks."""

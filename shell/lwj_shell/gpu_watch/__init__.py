"""Sampling the real GPUs of running jobs: their usage, the limit on idling, and the protection of shares."""

"""Knowing every process of a job, measuring them and ending them."""

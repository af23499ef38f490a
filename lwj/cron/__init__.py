"""Cron jobs, as their clients see them: the requests to the service, and Chronos's JSON."""

"""Cron and dependent jobs: definitions in the KVS, each run of which is an ordinary job."""

KVS_KEY = "cron"

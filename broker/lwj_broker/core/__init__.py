"""What every service builds on: rounds, requests, channels, the log and the configuration."""

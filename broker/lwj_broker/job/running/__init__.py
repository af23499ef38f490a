"""From the scheduler to the shells and back: start requests, reports, signals and recovery."""

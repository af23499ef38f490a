"""From the scheduler to the shells and back: grants, reports, signals and recovery."""

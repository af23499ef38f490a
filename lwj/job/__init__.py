"""What a job is, for every process that handles one."""

"""Finding every process of a job, and measuring and limiting their memory."""

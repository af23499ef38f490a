"""What a job's options add to its life. A job that uses none of them runs none of this."""

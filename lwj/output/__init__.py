"""A job's output: `spool` is how it is kept, `follower` reads it, and `lines` merges that of tasks."""

"""A job's output: `spool` and `packs` keep it, `follower` reads it, and `lines` merges that of tasks."""

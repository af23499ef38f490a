"""What the commands that stay with a job have in common: `wreckrun`, `attach` and `logs`.

The main thread only shows output, and may block on it for as long as it likes. `lwj.attached` does the rest.
"""

"""What the commands that stay with a job have in common: `wreckrun`, `attach` and `logs`.

The main thread only shows output, and may block on it for as long as it likes. Input and signals travel
in threads with connections of their own, so neither waits for a stalled pipe.
"""

"""Sources that ask an engine for allocations of workers, for as long as jobs wait for them.

`allocator` takes the requests, and consults the `policy` on a timer. An `engine_source` acts on what that
says, within its `backoff`, and each `allocation` is followed from its submission to its last trace.
"""

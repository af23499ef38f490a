"""What a worker and rank 0 say about its leaving. Each message ends with the cause."""

DISMISS = "dismiss"  # To the worker: stop your jobs, and leave.
LEAVING = "worker-leaving"  # From a rank: it is stopping its jobs, and will not come back.
LEFT = "worker-left"  # From a rank: its last words, if its shell has ended in good order.

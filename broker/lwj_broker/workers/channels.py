"""The channels between a worker and rank 0."""

ORDERS = "orders"  # To the worker, for its shell.
# These are about its leaving, and each message ends with the cause.
DISMISS = "dismiss"  # To the worker: stop your jobs, and leave.
LEAVING = "worker-leaving"  # From a rank: it is stopping its jobs, and will not come back.
LEFT = "worker-left"  # From a rank: its last words, if its shell has ended in good order.

"""A job's states, with the numbers that wreck gave them."""

NULL = "null"
RESERVED = "reserved"
SUBMITTED = "submitted"
RUNREQUEST = "runrequest"
STARTING = "starting"
SYNC = "sync"
RUNNING = "running"
COMPLETING = "completing"
CANCELLED = "cancelled"
COMPLETE = "complete"
FAILED = "failed"

NUMBERS = {
    NULL: 0,
    RESERVED: 1,
    SUBMITTED: 2,
    "pending": 11,
    "schedreq": 12,
    "selected": 13,
    "allocated": 14,
    RUNREQUEST: 21,
    STARTING: 22,
    SYNC: 23,
    RUNNING: 24,
    COMPLETING: 26,
    CANCELLED: 51,
    COMPLETE: 52,
    FAILED: 53,
    "reaped": 101,
}
NAMES = {number: name for name, number in NUMBERS.items()}

# The states that lwj's jobs take; the other numbers exist for `jstat`.
WAITING = (RESERVED, SUBMITTED)
STARTED = (RUNREQUEST, STARTING, SYNC, RUNNING, COMPLETING)
ENDED = (CANCELLED, COMPLETE, FAILED)
OPEN = WAITING + STARTED
ALL = OPEN + ENDED

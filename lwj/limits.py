"""How big things may get. Each limit lies well above real use, and passing one is refused at once."""

FRAME_BYTES = 256 << 20
TASKS_PER_JOB = 1 << 20
JOBS_PER_ARRAY = 4_000_000
JOB_BYTES = 16 << 20  # Its command, options and environment. Linux itself passes on 6M at most.
NAME_CHARACTERS = 1024  # Each job of an array has a copy.
JOBS_ON_ENGINES = 500  # At once; further ones wait in the instance.
LOSSES_PER_JOB = 5  # With --requeue. The last one is the job's outcome.
ATTEMPTS_PER_JOB = 100  # With --requeue. The planned end of a worker counts towards this alone.
EVENTS_PER_JOB = 64  # The latest holds, updates and signals, in its history.
SPOOL_BYTES = 256 << 20  # For each job, unless the settings say otherwise; head and tail are kept.
SNAPSHOT_BYTES = 100 << 20  # Of code. Ignored files are only linked.
SNAPSHOT_FILES = 50_000
SNAPSHOT_SMALL_FILE_BYTES = 1 << 20  # Outside git, a larger file is taken for data.
NOTIFY_SECONDS = 60  # For the command of --notify-cmd.
KEY_BYTES = 4096
KEY_DEPTH = 128
KEYS_AT_ONCE = 150_000  # In a directory that is copied, moved or read whole. Other clients wait meanwhile.
JOBS_UNLINKED_AT_ONCE = 50_000
LINK_CHAIN = 40
VALUE_BYTES = 64 << 20
CLIENT_BACKLOG_BYTES = 64 << 20
TEXT_FILE_BYTES = 16 << 20  # Of settings, Chronos jobs, a Lua script and the like.
HTTP_BODY_BYTES = 4 << 20
CUT_OFF_OUTPUT_BYTES = 1 << 30  # What a worker keeps of a job's output while rank 0 is out of reach.
PICKLED_CALLS_BYTES = 256 << 20  # Of an Executor's calls. Further ones are pickled when their turn comes.
CALLER_ABSENCE_SECONDS = 20  # For a caller on another host. Then its Executor's jobs are cancelled.

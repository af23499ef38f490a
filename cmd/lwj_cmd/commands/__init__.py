"""Launch and queue jobs that need cores, memory and GPUs.

To begin: wreckrun -g 1 CMD runs a job on a GPU, lwj submit -g 1 CMD queues one, and lwj jobs lists them.
"""

from lwj_cmd.command import Group

LWJ = Group(
    __name__,
    refused={
        "run": "use wreckrun to run a job and watch it, or lwj submit to queue it",
        **dict.fromkeys(("list", "ls", "ps", "queue"), "use lwj jobs"),
    },
)

"""Launch and queue jobs that need cores, memory and GPUs.

With --state-dir DIR before the command, it is for the instance of that folder. One that is stopped can be
read, and runs nothing. With --host HOST before the command, it runs on that host, through ssh.
"""

from lwj_cmd.command import Group

LWJ = Group(
    __name__,
    examples={
        "lwj run -g 1 python train.py": "Run a job on one GPU, and watch it",
        "lwj submit -g 1 --each sweep.txt": "Queue a job for each line of a file",
        "lwj jobs": "See what runs, what waits, and why",
    },
)

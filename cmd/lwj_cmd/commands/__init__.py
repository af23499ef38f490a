"""Launch and queue jobs that need cores, memory and GPUs."""

from lwj_cmd.command import Group

LWJ = Group(
    __name__,
    examples={
        "lwj run -g 1 python train.py": "Run a job on one GPU, and watch it",
        "lwj submit -g 1 --each sweep.txt": "Queue a job for each line of a file",
        "lwj jobs": "See what runs, what waits, and why",
    },
)

"""`lwj workers`."""

from lwj_cmd.command import MACHINES, Group

main = Group(
    "lwj_cmd.workers",
    section=MACHINES,
    place=2,
    examples={
        "lwj workers add --on slurm -T 4h --max 4 --gpus 4": "Ask Slurm for nodes while jobs wait",
        "lwj workers list": "See the workers, and why lwj is or is not asking for more",
    },
)

"""`lwj workers remove`."""

from lwj.client import connect
from lwj.errors import printable
from lwj.options import Option
from lwj_cmd.command import Given, command
from lwj_cmd.terminal import warn


@command(
    "NAME...",
    Option("force", "stop their jobs now; those with --requeue run elsewhere", aliases=("f",), default=False),
    examples={
        "lwj workers remove slurm": "Give its allocations back as their jobs end",
        "lwj workers remove --force box2": "End a worker at once",
    },
)
def main(given: Given) -> None:
    """Remove sources, or single workers. The workers get no more jobs, and end with their last."""
    with connect() as client:
        reply = client.call("workers.remove", {"names": given.operands, "force": given["force"]})
    if finishing := reply["finishing"]:
        names = printable(", ".join(finishing))
        warn(f"{given.prog}: jobs still run on {names}, and may finish; --force stops them")

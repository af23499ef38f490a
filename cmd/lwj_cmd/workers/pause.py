"""`lwj workers pause`."""

from lwj.client import connect
from lwj_cmd.command import Given, command


@command(
    "[SOURCE...]",
    examples={
        "lwj workers pause slurm": "Ask Slurm for nothing more",
        "lwj workers pause": "Pause every source",
    },
)
def main(given: Given) -> None:
    """Have some sources, or all, bring no more workers.

    An engine's allocations stay until they are idle. An SSH host's worker leaves after its running jobs.
    """
    with connect() as client:
        client.call("workers.pause", {"names": given.operands}, repeatable=True)

"""`lwj workers resume`."""

from lwj.client import connect
from lwj_cmd.command import Given, command


@command(
    "[SOURCE...]",
    examples={
        "lwj workers resume slurm": "Ask Slurm again, once its fault is mended",
        "lwj workers resume": "Resume every source",
    },
)
def main(given: Given) -> None:
    """Let some sources, or all, bring workers again. One that is backing off may ask at once."""
    with connect() as client:
        client.call("workers.resume", {"names": given.operands}, repeatable=True)

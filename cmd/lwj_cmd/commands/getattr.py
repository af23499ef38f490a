"""`lwj getattr`."""

from lwj.client import connect
from lwj_cmd.command import COMPATIBILITY, Given, command
from lwj_cmd.terminal import say


@command(
    "NAME",
    section=COMPATIBILITY,
    examples={
        "lwj getattr size": "Print the number of ranks",
        "lwj getattr local-uri": "Print the instance's URI",
    },
)
def main(given: Given) -> None:
    """Print an attribute of the broker, such as rank, size, local-uri or broker.pid."""
    with connect() as client:
        say(client.call("attr.get", {"name": given.operands[0]}, repeatable=True)["value"])

"""`lwj getattr`."""

from lwj.client import connect
from lwj_cmd.command import Given, command
from lwj_cmd.terminal import say


@command("NAME")
def main(given: Given) -> None:
    """Print an attribute of the broker, such as rank, size, local-uri or broker.pid."""
    with connect() as client:
        say(client.call("attr.get", {"name": given.operands[0]}, repeatable=True)["value"])

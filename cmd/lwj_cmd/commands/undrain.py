"""`lwj undrain`."""

from lwj.client import connect
from lwj_cmd.command import Given, command
from lwj_cmd.commands.drain import GPU, target


@command("[RANKS]", GPU)
def main(given: Given) -> None:
    """Let jobs start again on drained ranks, or on one GPU."""
    with connect() as client:
        client.call("resource.undrain", target(given))

"""`flux wreck include`."""

from lwj.client import connect
from lwj_cmd.command import Given, subcommand
from lwj_cmd.wreck.common import require_scheduler
from lwj_cmd.wreck.exclude import ranks_on


@subcommand("HOST")
def main(given: Given) -> None:
    """Let jobs start again on a host."""
    with connect() as client:
        require_scheduler(client, "Node inclusion is")
        client.call("resource.undrain", {"ranks": str(ranks_on(client, given.operands[0])), "gpu": None})

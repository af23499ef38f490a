"""`lwj last`."""

from lwj.client import connect
from lwj_cmd.command import Given, command
from lwj_cmd.terminal import say


@command("")
def main(given: Given) -> None:
    """Print the id of the newest job."""
    with connect() as client:
        say(client.call("job.last", repeatable=True))

"""`lwj last`."""

from lwj.client import connect
from lwj_cmd.command import RUN_AND_WATCH, Given, command
from lwj_cmd.terminal import say


@command(
    "",
    section=RUN_AND_WATCH,
    examples={
        "lwj last": "Print the id",
        "kvs get lwj.$(lwj last).ngpus": "Read a key of the newest job",
    },
)
def main(given: Given) -> None:
    """Print the id of the newest job."""
    with connect() as client:
        say(client.call("job.last", repeatable=True))

"""`kvs version`."""

from lwj.client import connect
from lwj_cmd.command import Given
from lwj_cmd.kvs.access import kvs_command
from lwj_cmd.terminal import say


@kvs_command(
    "",
    examples={
        "kvs version": "Print the number",
        "lwj exec kvs version": "Print it on every rank",
    },
)
def main(given: Given) -> None:
    """Print the number of commits so far."""
    with connect() as client:
        say(client.call("kvs.wait", {"version": 0}, repeatable=True)["version"])

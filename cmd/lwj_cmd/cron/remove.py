"""`lwj cron remove`."""

from graphlib import TopologicalSorter

from lwj.client import connect
from lwj.cron.requests import named
from lwj_cmd.command import Given, command


@command(
    "NAME...",
    examples={
        "lwj cron remove nightly": "Remove one",
        "lwj cron remove nightly report": "Remove two",
    },
)
def main(given: Given) -> None:
    """Remove cron jobs and cancel their runs. Their children inherit their parents or schedule."""
    client = connect()
    # One unknown name must leave all of them in place.
    parents = {name: named(client, name)["parents"] for name in given.operands}
    # Children go first, for one that loses the last parent that it waits for would run.
    for name in reversed(list(TopologicalSorter(parents).static_order())):
        if name in parents:
            client.call("cron.remove", {"name": name})

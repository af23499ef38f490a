"""`lwj cron remove`."""

from lwj.client import connect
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
    names = dict.fromkeys(given.operands)
    for topic in ("cron.show", "cron.remove"):  # One unknown name must leave all of them in place.
        for name in names:
            client.call(topic, {"name": name})

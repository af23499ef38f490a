"""`lwj event sub`."""

import json
from itertools import islice

from lwj.client import connect
from lwj.job.events import expanded
from lwj.kinds import Integer
from lwj.options import Option
from lwj_cmd.command import Given, command
from lwj_cmd.terminal import say


@command(
    "[PREFIX...]",
    Option("count", "exit after N events", Integer(1), letter="c"),
    examples={
        "lwj event sub wreck.state.": "Print each change of a job's state",
        "lwj event sub -c 1 data.ready": "Wait for one event",
    },
)
def main(given: Given) -> None:
    """Print each event whose topic starts with a PREFIX, or every event: its topic, a tab and its payload."""
    with connect() as client:
        stream = client.stream("event.sub", {"prefixes": given.operands or [""], "ranges": True})
        events = (event for item in stream if item for event in expanded(*item))
        for topic, payload in islice(events, given["count"]):
            compact = json.dumps(payload, separators=(",", ":"), default=repr)
            say(topic if payload is None else f"{topic}\t{compact}")

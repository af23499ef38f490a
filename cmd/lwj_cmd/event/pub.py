"""`lwj event pub`."""

import json

from lwj.client import connect
from lwj.errors import LwjError, quoted
from lwj_cmd.command import Given, command


@command(
    "TOPIC [JSON...]",
    examples={
        "lwj event pub data.ready": "Publish a topic alone",
        "lwj event pub data.ready '{\"rows\": 9}'": "Add a payload",
    },
)
def main(given: Given) -> None:
    """Publish an event, with a JSON object as its payload or with none."""
    topic, *words = given.operands
    text = " ".join(words)
    try:
        payload = json.loads(text) if words else None
        if words and not isinstance(payload, dict):
            raise ValueError
        with connect() as client:
            client.call("event.pub", {"topic": topic, "payload": payload})
    except (ValueError, OverflowError, RecursionError):
        raise LwjError(f'a payload is a JSON object such as {{"a": 1}}, not {quoted(text)}') from None

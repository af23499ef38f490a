"""What `-i` takes: which tasks read what."""

from __future__ import annotations

from lwj.idset import IdSet
from lwj.kinds import Kind, Text

STDIN = "stdin"
EVERY_TASK = "*"


class InputRoutes(Kind):
    """A list of `{"src": FILE or "stdin", "dst": IDS or "*"}`. The first match wins."""

    wants = "[FILE:]TASKS items joined by ';', such as in.txt:0;stdin:all"
    metavar = "[SRC:]DST;..."
    json_types = ("array", "string")

    def check(self, value: object) -> list[dict[str, str]]:
        if isinstance(value, str):
            items = [*value.split(";"), "none"]
            value = [_route(item) for item in items[: items.index("none")]]
        if not isinstance(value, list) or not all(isinstance(route, dict) for route in value):
            raise ValueError
        return [
            {"dst": _tasks(Text().check(route.get("dst"))), "src": _source(route.get("src"))}
            for route in value
        ]

    def loosen(self, value: object) -> object:
        """Lua's empty table arrives as an object."""
        return [] if value == {} else value


def _route(item: str) -> dict[str, str]:
    source, colon, tasks = item.rpartition(":")
    try:
        return {"src": source or STDIN, "dst": _tasks(tasks)}
    except ValueError:
        if colon:
            raise
        return {"src": item, "dst": EVERY_TASK}


def _tasks(text: str) -> str:
    if text in ("all", EVERY_TASK):
        return EVERY_TASK
    return Text().check(str(IdSet.parse(text)))


def _source(value: object) -> str:
    return STDIN if value == "-" else Text().check(value)

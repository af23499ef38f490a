"""`lwj workers list`."""

import time
from typing import Any

from lwj.client import connect
from lwj.idset import IdSet
from lwj.units import format_duration, format_size
from lwj_cmd.command import JSON, Given, command
from lwj_cmd.table import CYAN, GREEN, RED, YELLOW, Styled, Table
from lwj_cmd.terminal import say, say_json, warn

_COLOURS = {
    **dict.fromkeys(("active", "idle", "busy", "connected"), GREEN),
    **dict.fromkeys(("submitting", "waiting", "starting", "connecting", "joining"), CYAN),
    **dict.fromkeys(("paused", "backing-off", "removing", "leaving", "ending"), YELLOW),
}


@command(
    "",
    JSON,
    place=2,
    examples={
        "lwj workers list": "See why lwj is or is not asking for more",
        "lwj workers list --json": "Print the same for a program",
    },
)
def main(given: Given) -> None:
    """Show the sources, the allocations that have no worker, and the workers."""
    with connect() as client:
        listing = client.call("workers.list", repeatable=True)
    if given["json"]:
        say_json(listing)
        return
    sources, workers = listing["sources"], listing["workers"]
    allocations = [(source, each) for source in sources for each in source.get("allocations", ())]
    ids = {each["tag"]: each["id"] for _, each in allocations}
    tables = {
        ("SOURCE", "KIND", "STATE", "WORKERS", "NOTE"): [_source_row(source, workers) for source in sources],
        ("ALLOCATION", "SOURCE", "STATE", "AGE", "NOTE"): [
            _allocation_row(source, each) for source, each in allocations if each["state"] != "running"
        ],
        ("WORKER", "RANK", "SOURCE", "ALLOCATION", "STATE", "CORES", "MEM", "GPUS", "JOBS", "LEFT", "NOTE"): [
            _worker_row(worker, ids.get(worker["tag"])) for worker in workers
        ],
    }
    shown = [(titles, rows) for titles, rows in tables.items() if rows]
    if not shown and listing["invitations"]:
        warn(f"{given.prog}: there are no workers yet; an invitation is open, for lwj join")
    elif not shown:
        warn(f"{given.prog}: there are no sources and no workers; lwj workers add makes one")
    for at, (titles, rows) in enumerate(shown):
        if at:
            say("")
        Table(*titles).say(rows)


def _source_row(source: dict[str, Any], workers: list[dict[str, Any]]) -> list[object]:
    present = sum(worker["source"] == source["name"] for worker in workers)
    most = source.get("max", 1) * source.get("size", 1)
    return [source["name"], source["kind"], _state(source), f"{present}/{most}", source["reason"] or ""]


def _allocation_row(source: dict[str, Any], allocation: dict[str, Any]) -> list[object]:
    age = _span(time.time() - allocation["asked_time"])
    return [allocation["id"] or "-", source["name"], _state(allocation), age, allocation["reason"] or ""]


def _worker_row(worker: dict[str, Any], allocation: str | None) -> list[object]:
    return [
        worker["name"],
        worker["rank"],
        worker["source"] or "-",
        allocation or "-",
        _state(worker),
        worker["cores"],
        format_size(worker["mem"]),
        worker["gpus"],
        str(IdSet(worker["jobs"])) or "-",
        _span(worker["end_time"] - time.time()) if worker["end_time"] else "-",
        worker["reason"] or "",
    ]


def _span(seconds: float) -> str:
    return format_duration(max(round(seconds), 0))


def _state(thing: dict[str, Any]) -> Styled:
    return Styled(thing["state"], _COLOURS.get(thing["state"], RED))

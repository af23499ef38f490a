"""`lwj cron import`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from typing import Any

from lwj import textfile
from lwj.client import connect
from lwj.cron import chronos, requests
from lwj.errors import LwjError, quoted
from lwj.job.submitter import build_request
from lwj_cmd.command import Given, command
from lwj_cmd.terminal import say


@command(
    "FILE...",
    examples={
        "lwj cron import nightly.json": "Define the jobs of one file",
        "lwj cron import - <jobs.json": "Read them from stdin",
    },
)
def main(given: Given) -> None:
    """Define the jobs in files of Chronos JSON, each a job or a list of them, and print their names."""
    base = build_request({}, [])
    definitions: dict[str, tuple[str, dict[str, Any]]] = {}
    for path in given.operands:
        text = textfile.read(path)
        with _blaming(path):
            jobs = _parse(text)
        for number, job in enumerate(jobs, 1):
            with _blaming(path if len(jobs) == 1 else f"{path}: job {number} of {len(jobs)}"):
                definition = chronos.to_definition(job, base)
                name = definition["name"]
                other_path, other = definitions.setdefault(name, (path, definition))
                if other != definition:
                    raise LwjError(f"{other_path} has another job with the name {name}; rename one")
    client = connect()
    parents = {each["name"]: each["parents"] for each in requests.listed(client)}
    parents |= {name: definition.get("parents", []) for name, (_, definition) in definitions.items()}
    for name, (path, definition) in definitions.items():
        with _blaming(f"{path}: {name}"):
            requests.define(client, definition, only_check=True)
            if unknown := [parent for parent in parents[name] if parent not in parents]:
                raise LwjError(f"parents names {quoted(unknown[0])}, which is no cron job; import that too")
    for name in filter(definitions.__contains__, _parents_first(parents)):
        path, definition = definitions[name]
        with _blaming(f"{path}: {name}"):
            requests.define(client, definition)
        say(name)


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except LwjError as error:
        raise LwjError(f"{source}: {error}") from None


def _parse(text: str) -> list[object]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise LwjError(f"this is no valid JSON ({error}); correct it") from None
    return parsed if isinstance(parsed, list) else [parsed]


def _parents_first(parents: dict[str, list[str]]) -> list[str]:
    """Defining in this order makes no cycle on the way, whatever is being replaced."""
    try:
        return [name for name in TopologicalSorter(parents).static_order() if name in parents]
    except CycleError as cycle:
        raise LwjError(f"parents make a cycle through {quoted(cycle.args[1][0])}; leave one out") from None

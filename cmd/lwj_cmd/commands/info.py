"""`lwj info`."""

import json
import shlex
import time
from collections.abc import Iterator
from typing import Any

from lwj.client import Client, connect
from lwj.job import fields, outcome, queries
from lwj.kinds import Duration, Size
from lwj.units import format_duration, format_size
from lwj_cmd import ranks, selection
from lwj_cmd.command import JSON, RUN_AND_WATCH, Given, command
from lwj_cmd.table import Table
from lwj_cmd.terminal import say_json

# What one asks about first goes first; the rest follows in the order of its declaration.
_LEADING = ("id", "name", "cmdline", "state", "outcome", "reason", "exit_code", "exit_status")


@command(
    "ID",
    JSON,
    section=RUN_AND_WATCH,
    place=7,
    examples={
        "lwj info 7": "Show job 7",
        "lwj info last --json": "Show the newest job as JSON",
    },
)
def main(given: Given) -> None:
    """Show all that is known of a job, but for its environment."""
    job_id = selection.one_id(given.operands[0])
    with connect() as client:
        job = queries.info(client, job_id)
        workers = {} if given["json"] else _workers(client, job)
    if given["json"]:
        say_json(job)
    else:
        rows = sorted(_rows(job, workers), key=lambda row: (*_LEADING, row[0]).index(row[0]))
        Table("FIELD", "VALUE").say(rows)


def _ranks_of(attempt: dict[str, Any]) -> list[int]:
    return [node["rank"] for node in attempt["R_lite"] or ()]


def _workers(client: Client, job: dict[str, Any]) -> dict[int, str]:
    """Their names by rank. Rank 0 is never one, so most jobs need no request."""
    used = [rank for attempt in job["attempts"] for rank in _ranks_of(attempt) if rank]
    known = ranks.known(client, min(used)) if used else []
    return {worker["rank"]: worker["name"] for worker in ranks.workers(known)}


def _rows(job: dict[str, Any], workers: dict[int, str]) -> Iterator[tuple[str, str]]:
    for field in fields.with_flag(fields.LISTING):
        value: Any = (job["opts"] if field.is_opt else job).get(field.name)
        if field.name == "attempts":
            yield from ((f"attempt {each['attempt']}", _attempt_words(each, workers)) for each in value)
        elif value is not None and (field.is_opt or value != field.default):
            yield f"opts.{field.name}" if field.is_opt else field.name, _words(field, value)


def _attempt_words(attempt: dict[str, Any], workers: dict[int, str]) -> str:
    names = [workers[rank] for rank in _ranks_of(attempt) if rank in workers]
    words = (
        attempt["outcome"] and f"{attempt['outcome']} with exit code {attempt['exit_code']}",
        attempt["hosts"] and f"on {', '.join(dict.fromkeys(attempt['hosts']))}",
        f"worker{'s' * (len(names) > 1)} {', '.join(names)}" if names else None,
        attempt["gpus"] and f"GPUs {','.join(attempt['gpus'])}",
    )
    return "; ".join(filter(None, words))


def _words(field: fields.Field, value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(field.kind, Size):
        return format_size(value) if value or field.name.startswith("peak_") else "no limit"
    if isinstance(field.kind, Duration):
        return format_duration(value)
    if field.name.endswith("_time"):
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(value))
    if field.name == "cmdline":
        return shlex.join(value)
    if field.name == "exit_status":
        return "; ".join(f"task{tasks.bracketed()} {words}" for tasks, words in outcome.task_groups(value))
    return json.dumps(value, ensure_ascii=False)

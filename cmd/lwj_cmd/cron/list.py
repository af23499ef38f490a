"""`lwj cron list`."""

import shlex
import time
from typing import Any

from lwj.client import connect
from lwj.timed import chronos
from lwj.timed.requests import listed
from lwj_cmd.command import JSON, Given, command
from lwj_cmd.table import Table, shortened
from lwj_cmd.terminal import say_json


@command("", JSON)
def main(given: Given) -> None:
    """List the timed jobs. Their JSON is Chronos's, with their state, next time and last job added."""
    timed_jobs = listed(connect())
    if given["json"]:
        say_json([chronos.to_json(timed) | _progress(timed) for timed in timed_jobs])
    else:
        titles = ("NAME", "WHEN", "NEXT", "STATE", "LAST", "OK", "FAILED", "JOB", "COMMAND")
        Table(*titles).say(map(_row, timed_jobs))


def _progress(timed: dict[str, Any]) -> dict[str, Any]:
    due = None if timed["disabled"] else timed["due"]
    return {"state": timed["state"], "status": timed["status"], "due": due, "job": timed["last_job"]}


def _row(timed: dict[str, Any]) -> tuple[object, ...]:
    progress = _progress(timed)
    return (
        timed["name"],
        timed["schedule"] or f"after {','.join(timed['parents'])}",
        time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(progress["due"])) if progress["due"] else "-",
        "disabled" if timed["disabled"] and not timed["runs"] else timed["state"],
        timed["status"],
        timed["success_count"],
        timed["error_count"],
        progress["job"] or "-",
        shortened(timed["chronos"].get("command") or shlex.join(timed["fields"]["cmdline"]), 40),
    )

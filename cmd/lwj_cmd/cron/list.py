"""`lwj cron list`."""

import shlex
import time
from typing import Any

from lwj.client import connect
from lwj.cron import chronos
from lwj.cron.requests import listed
from lwj_cmd.command import JSON, Given, command
from lwj_cmd.table import Table, shortened
from lwj_cmd.terminal import say_json


@command(
    "",
    JSON,
    examples={
        "lwj cron list": "See when each runs next",
        "lwj cron list --json": "Print them as lwj cron import reads them",
    },
)
def main(given: Given) -> None:
    """List the cron jobs. Their JSON is Chronos's, with their state, next time and last job added."""
    cron_jobs = listed(connect())
    if given["json"]:
        say_json([chronos.to_json(cron_job) | _progress(cron_job) for cron_job in cron_jobs])
    else:
        titles = ("NAME", "WHEN", "NEXT", "STATE", "LAST", "OK", "FAILED", "JOB", "COMMAND")
        Table(*titles).say(map(_row, cron_jobs))


def _progress(cron_job: dict[str, Any]) -> dict[str, Any]:
    due = None if cron_job["disabled"] else cron_job["due"]
    return {"state": cron_job["state"], "status": cron_job["status"], "due": due, "job": cron_job["last_job"]}


def _row(cron_job: dict[str, Any]) -> tuple[object, ...]:
    progress = _progress(cron_job)
    return (
        cron_job["name"],
        cron_job["schedule"] or f"after {','.join(cron_job['parents'])}",
        time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(progress["due"])) if progress["due"] else "-",
        "disabled" if cron_job["disabled"] and not cron_job["runs"] else cron_job["state"],
        cron_job["status"],
        cron_job["success_count"],
        cron_job["error_count"],
        progress["job"] or "-",
        shortened(cron_job["chronos"].get("command") or shlex.join(cron_job["fields"]["cmdline"]), 40),
    )

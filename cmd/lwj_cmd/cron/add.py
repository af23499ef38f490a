"""`lwj cron add`."""

import os
import re
import time

from lwj.client import connect
from lwj.cron import requests
from lwj.cron.chronos import Name, Zone
from lwj.errors import LwjError
from lwj.job import typos
from lwj.kinds import Integer, Text
from lwj.options import Option, under
from lwj_cmd import job_options
from lwj_cmd.command import Given, command
from lwj_cmd.terminal import warn

# These are the cron job's own; two of them stand in for the job options of their names.
_OWN = under(
    "The cron job",
    Option("name", "the cron job's name, and that of its runs", Name(), letter="J"),
    Option("schedule", "an ISO 8601 repeating interval, or a cron line", Text("SPEC")),
    Option("time_zone", "the schedule's zone (default: its own offset, else this host's)", Zone()),
    Option("parents", "run when each of these cron jobs has succeeded", Text("A,B")),
    Option("retries", "try a failed run again up to N times (default 0)", Integer()),
    Option("concurrent", "let runs overlap"),
    Option("soft_error", "let a failure release the children too"),
    Option("disabled", "define it, but never run it"),
    Option("replace", "change the cron job of that name, if there is one"),
)
_OWN_NAMES = {option.name for option in _OWN}
# A run is in no array, and a cron job outlives the records of the jobs that it could name.
_LEFT_OUT = {*_OWN_NAMES, "max_running", "after", "after_any"}


@command(
    "CMD...",
    *_OWN,
    *(option for option in job_options.OPTIONS if option.name not in _LEFT_OUT),
    examples={
        "lwj cron add -J nightly --schedule '0 2 * * *' -g 1 python train.py": "Train at 2:00 every night",
        "lwj cron add -J report --parents nightly ./report.sh": "Report after each success of that",
    },
)
def main(given: Given) -> None:
    """Define a cron job. Giving the same definition again changes nothing."""
    if "name" not in given:
        raise LwjError("a cron job needs a name; give one with --name")
    replace = given.pop("replace", False)
    definition = {name: given.pop(name) for name in _OWN_NAMES if name in given}
    definition.setdefault("retries", 0)
    if "parents" in definition:
        definition["parents"] = definition["parents"].replace(",", " ").split()
    has_offset = re.search(r"T.*(Z|[+-][\d:]+)/", definition.get("schedule", ""))
    is_local = "schedule" in definition and "time_zone" not in definition and not has_offset
    if is_local:
        definition["time_zone"] = _local_zone()
    definition["fields"] = job_options.request(given)
    typos.check(definition["fields"])
    if warning := requests.define(connect(), definition, replace=replace):
        warn(f"{given.prog}: warning: {warning}")
    if is_local and not definition["time_zone"] and (time.timezone or time.daylight):
        warn(f"{given.prog}: warning: the zone here has no name, so the schedule is in UTC; give --time-zone")


def _local_zone() -> str | None:
    name = os.environ.get("TZ", "/etc/localtime").lstrip(":")
    try:
        return Zone().check(os.path.realpath(name).rpartition("zoneinfo/")[2] if name[:1] == "/" else name)
    except ValueError:
        return None

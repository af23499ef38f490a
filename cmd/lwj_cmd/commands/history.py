"""`lwj history`."""

import time

from lwj.client import connect
from lwj_cmd import selection
from lwj_cmd.command import JSON, RUN_AND_WATCH, Given, command
from lwj_cmd.table import Table
from lwj_cmd.terminal import say_json


@command(
    "ID",
    JSON,
    section=RUN_AND_WATCH,
    place=8,
    examples={
        "lwj history 7": "See what happened to job 7",
        "lwj history last --json": "Read the newest job's events as JSON",
    },
)
def main(given: Given) -> None:
    """Print what happened to a job, and when: its attempts, holds, updates and signals."""
    job_id = selection.one_id(given.operands[0])
    with connect() as client:
        events = client.call("job.history", {"id": job_id}, repeatable=True)
    if given["json"]:
        say_json(events)
    else:
        Table("TIME", "EVENT", "DETAIL").say(
            (time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(each["time"])), each["event"], each["detail"])
            for each in events
        )

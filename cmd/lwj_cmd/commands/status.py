"""`lwj status`."""

from __future__ import annotations

from lwj.client import connect
from lwj.errors import printable
from lwj.job import outcome
from lwj_cmd import selection
from lwj_cmd.command import RUN_AND_WATCH, Given, command
from lwj_cmd.terminal import say

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lwj.client import Body


@command(
    selection.OPERANDS,
    *selection.OPTIONS,
    section=RUN_AND_WATCH,
    place=6,
    examples={
        "lwj status": "Count the jobs, and see what is free",
        "lwj status 7": "Say how job 7 ended, and exit with its code",
        "lwj status --name sweep": "Do so for every job of a sweep",
    },
)
def main(given: Given) -> int:
    """Sum up the instance, or say how some jobs ended.

    With a selection, it prints each job's state or outcome, and exits with the highest code of those ended.
    Unless you give ids or --all, it shows only the latest run of each job.
    """
    if not (chosen := selection.optional(given)):
        from lwj_cmd import instance_summary

        instance_summary.show()
        return 0
    highest = 0
    with connect() as client:
        for page in selection.latest_runs(client, chosen):
            say("\n".join(line for job in page for line in status_lines(job)))
            highest = max(highest, *(job["exit_code"] or 0 for job in page))
    return highest


def status_lines(job: Body) -> list[str]:
    lines = [f"Job {job['id']} status: {job['outcome'] or job['state']}"]
    lines += [f"task{tasks.bracketed()}: {words}" for tasks, words in outcome.task_groups(job["exit_status"])]
    return [*lines, f"reason: {printable(job['reason'])}"] if job["reason"] else lines

"""`lwj status`."""

from __future__ import annotations

from lwj.client import connect
from lwj.errors import printable
from lwj.job import outcome, queries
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
        "lwj status 7": "Say how job 7 ended, and exit with its code",
        "lwj status --name sweep": "Do so for every job of a sweep",
    },
)
def main(given: Given) -> int:
    """Print jobs' states or outcomes, and how their tasks ended.

    Exits with the highest code among those that have ended.
    """
    chosen = selection.of(given)
    highest = 0
    with connect() as client:
        for page in filter(None, queries.pages(client, chosen, strict=True)):
            say("\n".join(line for job in page for line in status_lines(job)))
            highest = max(highest, *(job["exit_code"] or 0 for job in page))
    return highest


def status_lines(job: Body) -> list[str]:
    lines = [f"Job {job['id']} status: {job['outcome'] or job['state']}"]
    lines += [f"task{tasks.bracketed()}: {words}" for tasks, words in outcome.task_groups(job["exit_status"])]
    return [*lines, f"reason: {printable(job['reason'])}"] if job["reason"] else lines

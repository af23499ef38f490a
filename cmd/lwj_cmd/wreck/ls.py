"""`flux wreck ls`."""

import time

from lwj.client import Body, connect
from lwj_cmd.command import Given, subcommand
from lwj_cmd.wreck.common import ACTIVE, MAX, command_of, listed_jobs, ranks_of, say_rows, span, state_word

_FORMAT = "%6s %6s %-9s %20s %12s %8s %-.13s"
_HEADER = ("ID", "NTASKS", "STATE", "START", "RUNTIME", "RANKS", "COMMAND/NAME")


@subcommand("[IDS...]", MAX, ACTIVE)
def main(given: Given) -> None:
    """List the active jobs, newest first, and then the latest to have ended."""
    with connect() as client:
        say_rows(_FORMAT, _HEADER, map(_row, listed_jobs(client, given)))


def _row(job: Body) -> tuple[object, ...]:
    start = time.strftime("%FT%T", time.localtime(job["starting_time"] or job["create_time"]))
    runtime = span(job["starting_time"], job["complete_time"] or job["failed_time"] or time.time())
    return (
        job["id"],
        job["ntasks"],
        state_word(job),
        start,
        runtime,
        ranks_of(job).bracketed(),
        command_of(job),
    )

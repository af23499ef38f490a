"""`flux wreck timing`."""

from lwj.client import Body, connect
from lwj_cmd.command import Given, subcommand
from lwj_cmd.wreck.common import ACTIVE, MAX, listed_jobs, say_rows, span

_FORMAT = "%6s %12s %12s %12s %12s %12s"
_HEADER = ("ID", "NTASKS", "STARTING", "RUNNING", "COMPLETE", "TOTAL")


@subcommand("[IDS...]", MAX, ACTIVE)
def main(given: Given) -> None:
    """List how long jobs took to reach each state from the last, and from starting to complete."""
    with connect() as client:
        say_rows(_FORMAT, _HEADER, map(_row, listed_jobs(client, given)))


def _row(job: Body) -> tuple[object, ...]:
    times = [job[f"{event}_time"] for event in ("create", "starting", "running", "complete")]
    return job["id"], job["ntasks"], *map(span, times, times[1:]), span(times[1], times[-1])

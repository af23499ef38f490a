"""`lwj logs`: a job's output."""

from __future__ import annotations

import os

from lwj.client import connect
from lwj.errors import printable
from lwj.job import states
from lwj.job.fields import REQUEST_FIELDS
from lwj.options import Option
from lwj.output.follower import Follower
from lwj_cmd.attached.session import AttachedSession
from lwj_cmd.command import RUN_AND_WATCH, command
from lwj_cmd.selection import one_id
from lwj_cmd.terminal import STDERR, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lwj_cmd.command import Given

LABEL = REQUEST_FIELDS["label_io"]


@command(
    "ID",
    Option("follow", "go on until the job ends", letter="f"),
    LABEL,
    section=RUN_AND_WATCH,
    place=4,
    examples={
        "lwj logs 7": "Show what job 7 has printed",
        "lwj logs -f last": "Follow the newest job",
    },
)
def main(given: Given) -> None:
    """Show a job's output so far, its stdout on stdout and its stderr on stderr.

    This only reads: it sends no input, never slows the job, and exits 0 whatever the job did.
    """
    job_id = one_id(given.operands[0])
    follower = Follower(connect(), job_id, output=bool(given["follow"]))
    session = AttachedSession(given.prog, follower, label=bool(given[LABEL.name]))
    if follower.job["state"] in states.WAITING and os.isatty(STDERR):
        warn(f"{given.prog}: job {job_id} is waiting; lwj jobs {job_id} says why")
    if given["follow"]:
        session.follow()
    else:
        session.replay()
    session.show_errors()
    if follower.job["state"] in states.ENDED and follower.job.get("reason") and os.isatty(STDERR):
        # A job that was killed, or never started, cannot tell of that in its own output.
        warn(f"{given.prog}: job {job_id}: {printable(follower.job['reason'])}")

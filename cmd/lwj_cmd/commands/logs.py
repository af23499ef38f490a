"""`lwj logs`: a job's output."""

from __future__ import annotations

import os

from lwj.client import connect
from lwj.job import states
from lwj.job.fields import REQUEST_FIELDS
from lwj.kinds import Integer
from lwj.options import Option
from lwj.output.follower import Follower
from lwj_cmd import selection
from lwj_cmd.attached.session import AttachedSession
from lwj_cmd.command import RUN_AND_WATCH, command
from lwj_cmd.terminal import STDERR, warn, write

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lwj.client import Body, Client
    from lwj_cmd.command import Given

LABEL = REQUEST_FIELDS["label_io"].replace(section="")


@command(
    selection.OPERANDS,
    Option("follow", "go on until the jobs end", letter="f"),
    Option("tail", "start with the last N lines of each job", Integer(), mistakes=("n", "lines")),
    LABEL,
    *selection.OPTIONS,
    section=RUN_AND_WATCH,
    place=4,
    examples={
        "lwj logs 7": "Show what job 7 has printed",
        "lwj logs -f sweep": "Follow the jobs named sweep",
        "lwj logs --failed --tail 5": "Show the last five lines of each job that failed",
    },
)
def main(given: Given) -> int:
    """Show what jobs have printed, their stdout on stdout and their stderr on stderr.

    A name may stand in place of IDS. With several jobs, each line starts with its job's id and
    parameters. This only reads: it sends no input, never slows a job, and exits 0 whatever the jobs did. If
    some output was not kept, a line marks the place and the exit code is 1. Unless you give ids or --all, it
    shows only the latest run of each job.
    """
    chosen = _selection(given)
    client = connect()
    pages = selection.latest_runs(client, chosen)
    first = next(pages, [])
    if len(first) == 1:
        first += next(pages, [])
    if len(first) == 1:
        return _show_one(given, client, first[0]["id"])
    if first:
        from itertools import chain

        from lwj_cmd.attached.job_logs import JobLogs

        follow = bool(given["follow"])
        jobs = chain(first, chain.from_iterable(pages))
        logs = JobLogs(
            given.prog, client.uri, label=bool(given[LABEL.name]), tail=given["tail"], follow=follow
        )
        logs.show(job["id"] for job in jobs if follow or _may_have_output(job))
        return int(logs.has_met_gap)
    if os.isatty(STDERR):
        warn(f"{given.prog}: no job matches; lwj jobs lists them")
    return 0


def _selection(given: Given) -> Body:
    """Only a command that changes nothing can afford to guess that a word is a name."""
    if len(given.operands) == 1 and "name" not in given and not selection.looks_like_ids(given.operands[0]):
        given["name"] = given.operands.pop()
    return selection.of(given)


def _may_have_output(job: Body) -> bool:
    return job["state"] not in states.WAITING or job["attempt"] > 1


def _show_one(given: Given, client: Client, job_id: int) -> int:
    label = bool(given[LABEL.name])
    follower = Follower(client, job_id, output=bool(given["follow"]) and "tail" not in given)
    session = AttachedSession(given.prog, follower, label=label)
    if follower.job["state"] in states.WAITING and os.isatty(STDERR):
        warn(f"{given.prog}: job {job_id} is waiting; lwj jobs {job_id} says why")
    if follower.job.get("annotations", {}).get("slurm.batch-flag") and os.isatty(STDERR):
        warn(f"{given.prog}: job {job_id} has output files; lwj slurm scontrol show job {job_id} names them")
    if "tail" in given:
        from lwj_cmd.attached.job_logs import replay

        sink = replay(follower, write, label=label, tail=given["tail"])
        if given["follow"]:
            follower.go_on()
            follower.run(sink)
        session.explain()
        return int(sink.gap is not None)
    if given["follow"]:
        session.follow()
    else:
        session.replay()
    follower.mark_seen()
    session.explain()
    return session.output_code

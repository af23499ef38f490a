"""scancel."""

import signal
import sys

from lwj.client import Client, connect
from lwj.errors import LwjError
from lwj.host import signals
from lwj_slurm import finding
from lwj_slurm.finding import Finder, JobId
from lwj_slurm.jobs import BATCH, OPEN_STATES, PENDING, Job
from lwj_slurm.options import Given, Syntax

_FILTERS = (
    "account,A= jobname= me name,n= nodelist,w= partition,p= qos,q= reservation,R= state,t= user,u= wckey="
)
_SYNTAX = Syntax(
    "scancel [OPTIONS] [JOB[_INDEX][.STEP]...]",
    f"batch,b full,f quiet,Q signal,s= verbose,v {_FILTERS}",
    ignored="clusters,M= ctld hurry,H",
    refused={"interactive,i sibling=": "leave it out"},
)


def main(argv: list[str]) -> int:
    given, operands = _SYNTAX.parse(argv, interleaved=True)
    if "jobname" in given:
        given["name"] = given["jobname"]
    ids, number = finding.parse_ids(operands), given.read("signal", _signal)
    # An unset "$NAME" must not select every job.
    filters = (option.rstrip("=").partition(",")[0] for option in _FILTERS.split())
    if not (ids or "me" in given or any(map(given.get, filters))):
        raise LwjError("No job identification provided; give ids, or a selection such as --me")
    states = (given.read("state", finding.parse_states) or OPEN_STATES) & OPEN_STATES
    with connect() as client:
        finder = Finder(client)
        jobs = [job for job in finder.matching(given, ids, None) if job.state in states]
        named_whole = {job.id for job_id in ids if not job_id.step for job in finder.by_id(job_id)}
        whole = [job for job in jobs if not ids or job.id in named_whole]
        steps = [
            step for job in jobs if ids and job.id not in named_whole for step in finder.named_steps(job, ids)
        ]
        if number in (None, signal.SIGKILL):
            _cancel(client, whole, signal.SIGTERM)
            _cancel(client, steps, signal.SIGKILL)
        else:
            assert number
            _notify(finder, given, whole, steps, number)
        missed = [
            job_id for job_id in ids if not any(job.state in OPEN_STATES for job in finder.by_id(job_id))
        ]
    return _report(missed, given, is_error=number not in (None, signal.SIGKILL))


def _signal(text: str) -> int:
    if number := signals.number_of(text):
        return number
    raise ValueError("a signal such as USR1 or 10")


def _cancel(client: Client, jobs: list[Job], number: int) -> None:
    if jobs:
        client.call("job.cancel", {"jobs": finding.selection(jobs), "signal": number}, repeatable=True)


def _notify(finder: Finder, given: Given, whole: list[Job], steps: list[Job], number: int) -> None:
    """A signal is for a job's steps. With --batch it is for its script alone, and with --full for all."""
    groups = [step for step in steps if step.step != BATCH]
    scripts = [step for step in steps if step.step == BATCH]
    for job in whole:
        if job.state == PENDING:
            continue
        if not job.options:  # It did not come through the front, so its tasks are all that it has.
            groups.append(job)
        elif job.is_batch and "batch" in given:
            scripts.append(job)
        else:
            groups += (step for step in finder.steps(job) if step.step != BATCH or "full" in given)
    for jobs, leader in (groups, False), (scripts, True):
        if jobs:
            finder.client.call(
                "job.notify", {"jobs": finding.selection(jobs), "signal": number, "leader": leader}
            )


def _report(missed: list[JobId], given: Given, *, is_error: bool) -> int:
    """To cancel a job that has ended is no error, but to signal one is."""
    if "quiet" not in given and (is_error or "verbose" in given):
        for job_id in missed:
            print(
                f"scancel: error: Kill job error on job id {job_id.text}: {finding.INVALID_ID}",
                file=sys.stderr,
            )
    return int(is_error and bool(missed) and "quiet" not in given)

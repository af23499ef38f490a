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
    f"batch,b full,f quiet,Q reason= signal,s= verbose,v {_FILTERS}",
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
        whole, steps = _split(finder, jobs, ids)
        if number is None or number == signal.SIGKILL:
            is_at_once = number and ("batch" in given or "full" in given)
            _cancel(client, whole, signal.SIGKILL if is_at_once else signal.SIGTERM, given.get("reason"))
            _cancel(client, steps, signal.SIGKILL)
            if "verbose" in given:  # To cancel a job that has ended is no error, but to signal one is.
                _report_ended(finder, ids)
            return 0
        _notify(finder, given, whole, steps, number)
        return 0 if "quiet" in given else _report_ended(finder, ids)


def _split(finder: Finder, jobs: list[Job], ids: list[JobId]) -> tuple[list[Job], list[Job]]:
    """The jobs that are meant as a whole, and the steps that are meant of the others."""
    if not ids:
        return jobs, []
    whole = {job.id for job_id in ids if not job_id.step for job in finder.by_id(job_id)}
    steps = [step for job in jobs if job.id not in whole for step in finder.named_steps(job, ids)]
    return [job for job in jobs if job.id in whole], steps


def _signal(text: str) -> int:
    if number := signals.number_of(text):
        return number
    raise ValueError("a signal such as USR1 or 10")


def _cancel(client: Client, jobs: list[Job], number: int, reason: str | None = None) -> None:
    if jobs:
        body = {"jobs": finding.selection(jobs), "signal": number, "reason": reason}
        client.call("job.cancel", body, repeatable=True)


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
            body = {"jobs": finding.selection(jobs), "signal": number, "leader": leader}
            finder.client.call("job.notify", body)


def _report_ended(finder: Finder, ids: list[JobId]) -> int:
    ended = [each.text for each in ids if not any(job.state in OPEN_STATES for job in finder.by_id(each))]
    for text in ended:
        print(f"scancel: error: Kill job error on job id {text}: {finding.INVALID_ID}", file=sys.stderr)
    return int(bool(ended))

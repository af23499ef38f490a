"""`lwj run`: what `wreckrun` does, with lwj's own options."""

from __future__ import annotations

from lwj.client import locate
from lwj.errors import LwjError, quoted
from lwj.job.fields import REQUEST_FIELDS
from lwj.kinds import Text
from lwj.sweeps import submission
from lwj_cmd import job_options, selection
from lwj_cmd.command import DRY_RUN, RUN_AND_WATCH, Given, command
from lwj_cmd.commands import wreckrun

_JOBID = REQUEST_FIELDS["jobid"].replace(
    kind=Text("ID"), help="run a task on each rank of job ID, in its resources"
)


@command(
    "CMD...",
    *job_options.OPTIONS,
    REQUEST_FIELDS["pty"],
    _JOBID,
    wreckrun.DETACH,
    DRY_RUN,
    wreckrun.VERBOSE,
    section=RUN_AND_WATCH,
    place=1,
    examples={
        "lwj run -g 1 python train.py": "Run on one GPU",
        "lwj run -n 4 -g 1 --mem 16G -T 1h30m python train.py": "Run four tasks, each with a GPU and 16G",
        "lwj run --pty -g 1 bash": "Open a shell that has a GPU",
    },
)
def main(given: Given) -> int:
    """Run a job in the foreground, and exit with its code.

    The job waits for its resources, and then runs as if you had typed it here. Standard input is copied
    to every task. Ctrl-C is passed on, and SIGKILL follows; a second one within a second detaches. If the
    terminal hangs up, the job runs on.
    """
    first = given.operands[0]
    if given["detach"] and (first == "singleton" or (first.startswith("after") and ":" in first)):
        raise LwjError(f"-d detaches, and takes no {quoted(first)}; use --after IDS or --after-any IDS")
    if _JOBID.name in given:
        given[_JOBID.name] = selection.one_id(given[_JOBID.name], "--jobid")
    request = job_options.request(given)
    return wreckrun.run(given, request | submission.code_of(request, [given.operands], locate()[0]))

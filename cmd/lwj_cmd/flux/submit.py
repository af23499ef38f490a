"""`flux submit`."""

import errno
import os

from lwj.client import connect
from lwj.errors import LwjError
from lwj.job.fields import JOB_OPTIONS
from lwj.job.submitter import SKIP_ENV, build_request, submit
from lwj.options import Option
from lwj_cmd.command import Given, command
from lwj_cmd.terminal import warn
from lwj_cmd.wreck.common import has_scheduler


@command("CMD...", *JOB_OPTIONS, SKIP_ENV, Option("verbose", "say where the job's record is", letter="v"))
def main(given: Given) -> None:
    """Queue a job, in an instance that has a scheduler."""
    request = build_request({**given, "awaited": True}, given.operands)
    with connect() as client:
        if not has_scheduler(client):
            raise LwjError(f"flux.rpc: {os.strerror(errno.ENOSYS)}", errno.ENOSYS)
        reply = submit(client, request)
    lines = [f"warning: {warning}" for warning in reply["warnings"]]
    if given["verbose"]:
        lines.append(f"The job's record is lwj.{reply['first']}")
    warn("\n".join(f"{given.prog}: {line}" for line in (*lines, f"Submitted jobid {reply['first']}")))

"""`flux wreckrun`."""

from __future__ import annotations

from lwj.job.submitter import build_request
from lwj_cmd.command import Given, command
from lwj_cmd.commands import wreckrun


@command("CMD...", *wreckrun.OPTIONS)
def main(given: Given) -> int:
    """Run a job, show its output, and exit with its code. SIGINT and SIGTERM kill its tasks at once."""
    return wreckrun.run(given, build_request(given, given.operands), as_wreck=True)

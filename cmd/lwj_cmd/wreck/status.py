"""`flux wreck status`."""

from lwj.client import connect
from lwj.job.outcome import wreck_exit_code
from lwj_cmd.command import Given, subcommand
from lwj_cmd.commands.status import status_lines
from lwj_cmd.terminal import say
from lwj_cmd.wreck.common import job_named


@subcommand("ID")
def main(given: Given) -> int:
    """Print a job's state and how its tasks ended, and exit with its code."""
    return show(given.operands[0])


def show(word: str) -> int:
    with connect() as client:
        job = job_named(client, word)
    say("\n".join(status_lines(job | {"reason": None, "outcome": None})))
    return wreck_exit_code(job)

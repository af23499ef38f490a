"""`flux wreck attach`."""

from lwj.attached.interrupts import Detached
from lwj.options import Option
from lwj_cmd.command import Given, subcommand
from lwj_cmd.commands import attach
from lwj_cmd.commands.logs import LABEL
from lwj_cmd.wreck import status


@subcommand(
    "ID",
    LABEL,
    attach.NO_FOLLOW.replace(letter="n"),
    Option("status", "then print the status, and exit as that does", letter="s"),
)
def main(given: Given) -> int:
    """Show a job's output from the start, and follow it. The exit code is 0 whatever the job did."""
    try:
        attach.attach(given)
    except Detached as detached:
        return detached.exit_code
    return status.show(given.operands[0]) if given["status"] else 0

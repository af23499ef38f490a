"""`flux wreck dumplog`."""

from lwj.client import connect
from lwj.errors import printable
from lwj_cmd.command import Given, subcommand
from lwj_cmd.terminal import warn
from lwj_cmd.wreck.common import job_named


@subcommand("ID")
def main(given: Given) -> None:
    """Print a job's errors, on stderr."""
    with connect() as client:
        if errors := job_named(client, given.operands[0])["errors"]:
            warn("\n".join(map(printable, errors)))

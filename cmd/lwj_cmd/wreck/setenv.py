"""`flux wreck setenv`."""

from lwj.client import connect
from lwj.errors import LwjError, quoted
from lwj.job.submitter import filtered_environ
from lwj_cmd.command import Given, subcommand
from lwj_cmd.wreck import tables


@subcommand("VAR=VALUE...")
def main(given: Given) -> None:
    """Set variables for every job. The word all stands for this environment, less what is local to it."""
    changes: dict[str, str] = {}
    for word in given.operands:
        name, equals, value = word.partition("=")
        if word != "all" and not (name and equals):
            raise LwjError(f"{quoted(word)} sets no variable; write VAR=VALUE, or all")
        changes |= {name: value} if equals else filtered_environ()
    with connect() as client:
        tables.update(client, tables.ENVIRON, changes)

"""`lwj release`."""

from lwj_cmd import selection
from lwj_cmd.command import Given, command


@command(selection.OPERANDS, *selection.OPTIONS)
def main(given: Given) -> None:
    """Let held jobs start, from their old places in the queue."""
    selection.call(given, "job.release")

"""`lwj release`."""

from lwj_cmd import selection
from lwj_cmd.command import MANAGE, Given, command


@command(
    selection.OPERANDS,
    *selection.OPTIONS,
    section=MANAGE,
    place=5,
    examples={
        "lwj release 7": "Let job 7 start",
        "lwj release --all": "Release every held job",
    },
)
def main(given: Given) -> None:
    """Let held jobs start, from their old places in the queue."""
    selection.call(given, "job.release")

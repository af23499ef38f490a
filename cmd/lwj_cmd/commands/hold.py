"""`lwj hold`."""

from lwj_cmd import selection
from lwj_cmd.command import MANAGE, Given, command


@command(
    selection.OPERANDS,
    *selection.OPTIONS,
    section=MANAGE,
    place=4,
    examples={
        "lwj hold 7": "Keep job 7 from starting",
        "lwj hold --all": "Pause the whole queue",
    },
)
def main(given: Given) -> None:
    """Keep waiting jobs from starting until lwj release."""
    selection.call(given, "job.hold")

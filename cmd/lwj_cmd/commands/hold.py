"""`lwj hold`."""

from lwj_cmd import selection
from lwj_cmd.command import Given, command


@command(selection.OPERANDS, *selection.OPTIONS)
def main(given: Given) -> None:
    """Keep waiting jobs from starting until lwj release."""
    selection.call(given, "job.hold")

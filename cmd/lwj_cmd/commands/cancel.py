"""`lwj cancel`."""

from lwj_cmd import selection
from lwj_cmd.command import Given, command


@command(selection.OPERANDS, *selection.OPTIONS)
def main(given: Given) -> None:
    """End jobs in any state.

    One that waits never starts. One that runs gets SIGTERM, then SIGKILL, and is not retried.
    """
    selection.call(given, "job.cancel")

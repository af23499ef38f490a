"""`lwj requeue`."""

from lwj_cmd import selection
from lwj_cmd.command import MANAGE, Given, command


@command(
    selection.OPERANDS,
    *selection.OPTIONS,
    section=MANAGE,
    place=8,
    examples={
        "lwj requeue 7": "Have job 7 save its work and wait again",
        "lwj requeue --name sweep": "Do so for the running jobs of a sweep",
    },
)
def main(given: Given) -> None:
    """Stop running jobs, and queue them again under their ids.

    Each gets SIGTERM, then SIGKILL, and uses none of its retries.
    """
    selection.call(given, "job.requeue", repeatable=False)

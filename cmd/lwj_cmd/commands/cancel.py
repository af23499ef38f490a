"""`lwj cancel`."""

from lwj_cmd import selection
from lwj_cmd.command import MANAGE, Given, command
from lwj_cmd.terminal import warn


@command(
    selection.OPERANDS,
    *selection.OPTIONS,
    section=MANAGE,
    place=1,
    examples={
        "lwj cancel 7": "End job 7",
        "lwj cancel --name sweep": "End a whole sweep",
        "lwj cancel --state submitted": "Empty the queue, and let running jobs finish",
    },
)
def main(given: Given) -> None:
    """End jobs in any state.

    One that waits never starts. One that runs gets SIGTERM, then SIGKILL, and is not retried.
    """
    if not selection.call(given, "job.cancel") and "all" not in given:
        # It is no failure, since a script that cleans up cannot know whether its job has just ended.
        warn(f"{given.prog}: there is nothing to cancel, for no such job is waiting or running")

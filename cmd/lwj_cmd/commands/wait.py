"""`lwj wait`."""

from lwj.client import connect
from lwj_cmd import selection
from lwj_cmd.command import RUN_AND_WATCH, Given, command
from lwj_cmd.waiting import wait_for


@command(
    selection.OPERANDS,
    *selection.OPTIONS,
    section=RUN_AND_WATCH,
    place=5,
    examples={
        "lwj wait --all": "Wait for all that you have submitted",
        "lwj wait 3-9": "Wait for jobs 3 to 9",
    },
)
def main(given: Given) -> int:
    """Wait for jobs to end, and exit with the highest code.

    --all alone is every job from lwj submit that no earlier lwj wait --all saw end.
    """
    chosen = selection.of(given)
    with connect() as client:
        return wait_for(client, chosen, given.prog)

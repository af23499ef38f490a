"""`lwj wait`."""

from lwj.client import connect
from lwj_cmd import selection
from lwj_cmd.command import Given, command
from lwj_cmd.waiting import wait_for


@command(selection.OPERANDS, *selection.OPTIONS)
def main(given: Given) -> int:
    """Wait for jobs to end, and exit with the highest code.

    --all alone is every job from lwj submit that no earlier lwj wait --all saw end.
    """
    chosen = selection.of(given)
    with connect() as client:
        return wait_for(client, chosen, given.prog)

"""`lwj wait`."""

from lwj.client import connect
from lwj.errors import LwjError
from lwj.kinds import Duration
from lwj.options import Option
from lwj_cmd import selection
from lwj_cmd.command import RUN_AND_WATCH, Given, command
from lwj_cmd.waiting import wait_for


@command(
    selection.OPERANDS,
    Option("timeout", "give up after TIME, and exit with 124; the jobs carry on", Duration()),
    *selection.OPTIONS,
    section=RUN_AND_WATCH,
    place=5,
    examples={
        "lwj wait --all": "Wait for all that you have submitted",
        "lwj wait 3-9 --timeout 1h": "Wait for jobs 3 to 9, for an hour at most",
    },
)
def main(given: Given) -> int:
    """Wait for jobs to end, and exit with the highest code.

    --all alone is every job from lwj submit that no earlier lwj wait --all saw end.
    """
    chosen = selection.of(given)
    if given["timeout"] == 0:
        raise LwjError("--timeout takes a time above 0; lwj status looks without waiting")
    with connect() as client:
        return wait_for(client, chosen, given.prog, timeout=given.get("timeout", 0))

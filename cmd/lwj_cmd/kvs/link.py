"""`kvs link`."""

from lwj_cmd.command import Given
from lwj_cmd.kvs.access import FORCE, kvs_command, write_keys


@kvs_command(
    "TARGET NAME",
    FORCE,
    examples={
        "kvs link lwj.7 best.job": "Give a job's record another name",
        "kvs link runs.9 runs.latest": "Point a name at the newest run",
    },
)
def main(given: Given) -> None:
    """Make NAME a link to TARGET, a key that need not exist."""
    target, name = given.operands
    write_keys(given, [("link", name, target)])

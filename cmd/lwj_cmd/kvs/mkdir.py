"""`kvs mkdir`."""

from lwj_cmd.command import Given
from lwj_cmd.kvs.access import commit, kvs_command


@kvs_command(
    "KEY...",
    examples={
        "kvs mkdir runs": "Make one directory",
        "kvs mkdir runs.a runs.b": "Make two",
    },
)
def main(given: Given) -> None:
    """Make empty directories, in place of whatever is there."""
    commit(("mkdir", key, None) for key in given.operands)

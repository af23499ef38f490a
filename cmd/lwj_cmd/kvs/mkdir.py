"""`kvs mkdir`."""

from lwj_cmd.command import Given
from lwj_cmd.kvs.access import FORCE, kvs_command, write_keys


@kvs_command(
    "KEY...",
    FORCE,
    examples={
        "kvs mkdir runs": "Make one directory",
        "kvs mkdir runs.a runs.b": "Make two",
    },
)
def main(given: Given) -> None:
    """Make empty directories."""
    write_keys(given, [("mkdir", key, None) for key in given.operands])

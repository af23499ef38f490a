"""`kvs move`."""

from lwj_cmd.command import Given
from lwj_cmd.kvs.access import FORCE, kvs_command, write_keys


@kvs_command(
    "SOURCE DESTINATION",
    FORCE,
    examples={
        "kvs move best previous": "Rename a directory",
        "kvs move draft.loss best.loss": "Replace a value in one commit",
    },
)
def main(given: Given) -> None:
    """Move a value, link or directory."""
    source, destination = given.operands
    write_keys(given, [("move", destination, source)])

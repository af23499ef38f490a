"""`kvs move`."""

from lwj_cmd.command import Given
from lwj_cmd.kvs.access import commit, kvs_command


@kvs_command(
    "SOURCE DESTINATION",
    examples={
        "kvs move best previous": "Rename a directory",
        "kvs move draft.loss best.loss": "Replace a value in one commit",
    },
)
def main(given: Given) -> None:
    """Move a value, link or directory, in place of whatever is at the destination."""
    source, destination = given.operands
    commit([("move", destination, source)])

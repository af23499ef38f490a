"""`kvs copy`."""

from lwj_cmd.command import Given
from lwj_cmd.kvs.access import commit, kvs_command


@kvs_command(
    "SOURCE DESTINATION",
    examples={
        "kvs copy best previous": "Keep a directory as it is now",
        "kvs copy lwj.7.cmdline best.command": "Copy one value",
    },
)
def main(given: Given) -> None:
    """Copy a value, link or directory, in place of whatever is at the destination."""
    source, destination = given.operands
    commit([("copy", destination, source)])

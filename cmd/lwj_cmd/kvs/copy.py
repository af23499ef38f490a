"""`kvs copy`."""

from lwj_cmd.command import Given
from lwj_cmd.kvs.access import FORCE, kvs_command, write_keys


@kvs_command(
    "SOURCE DESTINATION",
    FORCE,
    examples={
        "kvs copy best previous": "Keep a directory as it is now",
        "kvs copy lwj.7.cmdline best.command": "Copy one value",
    },
)
def main(given: Given) -> None:
    """Copy a value, link or directory."""
    source, destination = given.operands
    write_keys(given, [("copy", destination, source)])

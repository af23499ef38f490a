"""`kvs copy`."""

from lwj_cmd.command import Given
from lwj_cmd.kvs.access import commit, kvs_command


@kvs_command("SOURCE DESTINATION")
def main(given: Given) -> None:
    """Copy a value, link or directory, in place of whatever is at the destination."""
    source, destination = given.operands
    commit([("copy", destination, source)])

"""`kvs link`."""

from lwj_cmd.command import Given
from lwj_cmd.kvs.access import commit, kvs_command


@kvs_command("TARGET NAME")
def main(given: Given) -> None:
    """Make NAME a link to TARGET, a key that need not exist."""
    target, name = given.operands
    commit([("link", name, target)])

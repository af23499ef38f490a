"""`kvs readlink`."""

from lwj.client import connect
from lwj.errors import LwjError
from lwj_cmd.command import Given
from lwj_cmd.kvs.access import kvs_command, lookup
from lwj_cmd.terminal import say


@kvs_command(
    "KEY...",
    examples={
        "kvs readlink best.job": "Print one target",
        "kvs readlink best.job runs.latest": "Print two",
    },
)
def main(given: Given) -> None:
    """Print the targets of links."""
    with connect() as client:
        for key in given.operands:
            target = lookup(client, key, follow=False, values=False)
            if not isinstance(target, str):
                raise LwjError(f"{key}: Invalid argument: it is no link")
            say(target)

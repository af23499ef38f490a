"""`lwj lsattr`."""

from lwj.client import connect
from lwj.errors import printable
from lwj.options import Option
from lwj_cmd.command import COMPATIBILITY, Given, command
from lwj_cmd.terminal import say


@command(
    "",
    Option("values", "show their values too", letter="v", default=False),
    section=COMPATIBILITY,
    examples={
        "lwj lsattr": "List their names",
        "lwj lsattr -v": "List their values too",
    },
)
def main(given: Given) -> None:
    """List the attributes of this rank's broker."""
    with connect() as client:
        attributes = sorted(client.call("attr.list", repeatable=True).items())
    lines = (f"{name:<24} {value}" if given["values"] else name for name, value in attributes)
    say("\n".join(map(printable, lines)))

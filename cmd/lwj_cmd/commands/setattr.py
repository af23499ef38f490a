"""`lwj setattr`."""

from lwj.client import connect
from lwj.errors import LwjError
from lwj.options import Option
from lwj_cmd.command import COMPATIBILITY, Given, command


@command(
    "NAME [VALUE]",
    Option("expunge", "remove the attribute", letter="e", default=False),
    section=COMPATIBILITY,
    examples={
        "lwj setattr colour red": "Set one",
        "lwj setattr --expunge colour": "Remove it",
    },
)
def main(given: Given) -> None:
    """Set or remove an attribute of this rank's broker."""
    name, *value = given.operands
    if bool(value) == given["expunge"]:
        raise LwjError("give either a VALUE or --expunge")
    with connect() as client:
        client.call("attr.set", {"name": name, "value": value[0] if value else None})

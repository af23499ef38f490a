"""`lwj config unset`."""

from lwj import settings
from lwj_cmd.command import Given, command
from lwj_cmd.config import user_file
from lwj_cmd.config.unapplied import warn_of_unapplied


@command(
    "SETTING",
    place=3,
    examples={
        "lwj config unset defaults.walltime": "Go back to the site's value, or the built-in one",
        "lwj config unset engines.k8s": "Remove a whole table",
    },
)
def main(given: Given) -> None:
    """Take a setting out of your own file."""
    name = given.operands[0]
    with user_file.edited() as document:
        is_there = user_file.holds(document, name)
        if is_there:
            table, key = user_file.table_of(document, name)
            del table[key]
    if not is_there:
        settings.named(name)  # A misspelt name must not pass for one that was not set.
    elif name in settings.SETTINGS:
        warn_of_unapplied(given.prog)

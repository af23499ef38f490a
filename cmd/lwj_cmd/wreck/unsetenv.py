"""`flux wreck unsetenv`."""

from lwj.client import connect
from lwj_cmd.command import Given, subcommand
from lwj_cmd.wreck import tables


@subcommand("VAR...")
def main(given: Given) -> None:
    """Remove variables that setenv set."""
    with connect() as client:
        tables.update(client, tables.ENVIRON, dict.fromkeys(given.operands))

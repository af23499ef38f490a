"""`flux wreck getenv`."""

from lwj.client import connect
from lwj_cmd.command import Given, subcommand
from lwj_cmd.terminal import say
from lwj_cmd.wreck import tables


@subcommand("[VAR...]")
def main(given: Given) -> None:
    """Print the variables that setenv set."""
    with connect() as client:
        environ = tables.read(client, tables.ENVIRON)
    if names := given.operands or sorted(environ):
        say("\n".join(f"{name}={environ.get(name, '')}" for name in names))

"""`flux wreck getopt`."""

from lwj.client import connect
from lwj_cmd.command import Given, subcommand
from lwj_cmd.terminal import say
from lwj_cmd.wreck import tables


@subcommand("[NAME...]")
def main(given: Given) -> None:
    """Print the options that setopt set."""
    with connect() as client:
        options = tables.read(client, tables.OPTIONS)
    if names := given.operands or sorted(options):
        say("\n".join(f"{name}={_word(options.get(name, False))}" for name in names))


def _word(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)

"""`flux env`."""

import os

from lwj_cmd.command import Given, command
from lwj_cmd.programs import become
from lwj_cmd.terminal import say


@command("[CMD...]")
def main(given: Given) -> int:
    """Print the environment, or run CMD in it."""
    if given.operands:
        return become(given.prog, given.operands)
    say("\n".join(f"{name}={value}" for name, value in os.environ.items()))
    return 0

"""`flux exec`."""

import os
import sys

from lwj_cmd.command import Given, command
from lwj_cmd.commands import exec as lwj_exec

_LETTERS = {"noinput": "n", "cwd": "d"}


@command(
    "CMD...",
    *(each.replace(letter=_LETTERS.get(each.name, each.letter)) for each in lwj_exec.main.options[1:]),
)
def main(given: Given) -> int | None:
    """Run CMD on ranks of the instance, outside any job."""
    # CMD gets the brokers' environment, and they may have been started outside `lwj compat`.
    given.operands = [os.path.realpath(sys.argv[0]), "compat", "--", *given.operands]
    return lwj_exec.main.action(given)

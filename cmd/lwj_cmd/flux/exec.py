"""`flux exec`."""

import os
import sys

from lwj_cmd.command import Given, command
from lwj_cmd.commands import exec as lwj_exec


@command("CMD...", *lwj_exec.main.options[1:])
def main(given: Given) -> int | None:
    """Run CMD on ranks of the instance, outside any job."""
    # CMD gets the brokers' environment, and they may have been started outside `lwj compat`.
    given.operands = [os.path.realpath(sys.argv[0]), "compat", "--", *given.operands]
    return lwj_exec.main.action(given)

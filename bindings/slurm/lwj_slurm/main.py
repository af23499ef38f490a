"""Where each of the commands starts and ends."""

import sys
from importlib import import_module
from io import TextIOWrapper

from lwj.errors import LwjError, printable


def run(prog: str, argv: list[str]) -> int:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape")
    try:
        code: int | None = import_module(f"lwj_slurm.commands.{prog}").main(argv)
    except LwjError as error:
        print(f"{prog}: error: {printable(str(error))}", file=sys.stderr)
        return 1
    except SystemExit:  # After --help or --version.
        return 0
    return code or 0

"""Where each of the commands starts and ends."""

import sys
from importlib import import_module
from io import TextIOWrapper

from lwj.client import locate
from lwj.errors import LwjError, printable


def run(prog: str, argv: list[str]) -> int:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape")
    try:
        if host := locate()[0]:
            raise LwjError(
                f"it works only on the instance's own host; run lwj --host {host} slurm {prog} ..."
            )
        code: int | None = import_module(f"lwj_slurm.commands.{prog}").main(argv)
    except LwjError as error:
        print(f"{prog}: error: {printable(str(error))}", file=sys.stderr)
        return 1
    except SystemExit:  # After --help or --version.
        return 0
    return code or 0

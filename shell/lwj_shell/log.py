"""Writing to the broker's log."""

import os
import sys
from contextlib import suppress


def log(text: str) -> None:
    """A full disk or a closed terminal loses the line, but does not end the shell."""
    with suppress(OSError):
        os.write(sys.stderr.fileno(), f"lwj: {text}\n".encode(errors="backslashreplace"))

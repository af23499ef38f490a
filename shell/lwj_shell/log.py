"""The shell's few words to the broker's log."""

import os
import sys
from contextlib import suppress


def log(text: str) -> None:
    """A full disk or a closed terminal costs the line, and never the shell."""
    with suppress(OSError):
        os.write(sys.stderr.fileno(), f"lwj: {text}\n".encode(errors="backslashreplace"))

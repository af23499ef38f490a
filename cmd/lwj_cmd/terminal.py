"""All that commands print. Each call is one write, so that racing commands never mix their lines."""

from __future__ import annotations

import os

STDOUT, STDERR = 1, 2


def write(data: bytes, fd: int = STDOUT) -> None:
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(fd, view) :]
        except BlockingIOError:
            # Another program that shares the descriptor has made it non-blocking.
            import select

            select.select([], [fd], [])


def say(text: object, fd: int = STDOUT) -> None:
    """Print text and a newline."""
    write(f"{text}\n".encode(errors="surrogateescape"), fd)


def warn(text: object) -> None:
    say(text, STDERR)


def say_json(value: object) -> None:
    import json

    say(json.dumps(value, indent=2))

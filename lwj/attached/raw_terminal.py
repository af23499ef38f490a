"""For a job with a terminal of its own, ours becomes a plain wire: every key and each resize goes through."""

import os
import signal
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from lwj.attached import background_calls
from lwj.attached.interrupts import Detached


def size() -> dict[str, int]:
    """This terminal's size as fields of a request; none if there is no terminal."""
    for fd in (0, 1, 2):
        with suppress(OSError):
            columns, rows = os.get_terminal_size(fd)
            return {"terminal_rows": rows, "terminal_columns": columns}
    return {}


@contextmanager
def handed_to(uri: str, job_id: int) -> Iterator[None]:
    if not os.isatty(0):
        yield
        return

    def resize() -> None:
        if now := size():
            body = {"id": job_id, "rows": now["terminal_rows"], "columns": now["terminal_columns"]}
            background_calls.call(uri, "stdio.resize", body)

    def leave(number: int, _frame: object) -> NoReturn:
        raise Detached(number)

    signal.signal(signal.SIGWINCH, lambda *_: background_calls.start(resize))
    for number in (signal.SIGHUP, signal.SIGTERM):
        if signal.getsignal(number) == signal.SIG_DFL:  # Dying of it would leave the terminal raw.
            signal.signal(number, leave)
    resize()
    saved = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, saved)

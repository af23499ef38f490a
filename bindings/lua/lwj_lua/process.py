"""Making a Python process behave as the C program that Lua expects around it."""

import ctypes
import signal

from lwj.host.signals import WARNING_SIGNALS


def restore_signals() -> None:
    """Python's handler of SIGINT would wait for Lua to return, and what it ignores, commands would too."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    for number in WARNING_SIGNALS:
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)


def flush_files() -> None:
    """Write out Lua's files, which are C's: we fork, and leave without C's `exit`."""
    ctypes.CDLL(None).fflush(None)

"""Signals, as people name them."""

import signal


def number_of(text: str) -> int | None:
    """The signal that `15`, `TERM` or `SIGTERM` means."""
    if text.isdecimal():
        return int(text) if 0 < int(text) < signal.NSIG else None
    return signal.Signals.__members__.get(f"SIG{text.upper().removeprefix('SIG')}")

"""Signals: as people name them, and those with which a batch system warns a job."""

import _signal

# A batch system sends these to all of a job's processes, lwj's among them, but they are meant for the tasks.
WARNING_SIGNALS = (_signal.SIGUSR1, _signal.SIGUSR2)
# A job that gets one of these from lwj does not succeed, whatever its tasks return.
INTERRUPTING_SIGNALS = (_signal.SIGINT, _signal.SIGKILL, _signal.SIGTERM)


def survive_warnings() -> None:
    """It takes a handler, because the programs that this process starts would go on ignoring them."""
    for number in WARNING_SIGNALS:
        if _signal.getsignal(number) == _signal.SIG_DFL:
            _signal.signal(number, lambda _number, _frame: None)
            _signal.siginterrupt(number, False)


def number_of(text: str) -> int | None:
    """The signal that `15`, `TERM` or `SIGTERM` means."""
    import signal  # Too slow for every command to load.

    if text.isdecimal():
        return int(text) if 0 < int(text) < signal.NSIG else None
    return signal.Signals.__members__.get(f"SIG{text.upper().removeprefix('SIG')}")

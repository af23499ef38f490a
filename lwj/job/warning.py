"""`--signal SIG@TIME`: the signal that warns a job, and how long before its time is up."""

from __future__ import annotations

from lwj.host import signals
from lwj.kinds import Duration, Kind

_DEFAULT_SIGNAL, _DEFAULT_SECONDS = "USR1", "60"
_UNCATCHABLE = ("KILL", "STOP")


def parse(text: str) -> tuple[int, float]:
    """The signal's number, and the seconds. Raises `ValueError`."""
    name, _, time = text.partition("@")
    number = signals.number_of(name or _DEFAULT_SIGNAL)
    if number is None or number in map(signals.number_of, _UNCATCHABLE):
        raise ValueError(text)
    return number, Duration().check(time or _DEFAULT_SECONDS)


class EarlyWarning(Kind):
    wants = "a signal that a program can catch and a time, such as USR1@90s"
    metavar = "SIG@TIME"

    def check(self, value: object) -> str:
        if not isinstance(value, str) or not value:
            raise ValueError
        parse(value)
        return value

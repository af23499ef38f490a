"""When a cron job is due: ISO 8601 repeating intervals and cron lines. Times are epoch seconds."""

import math
import re
from bisect import bisect_right
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import isodate
from cronsim import CronSim, CronSimError

from lwj.errors import LwjError, quoted

_INTERVAL = re.compile(r"R([0-9]{0,15})/([^/]*)/(P[^/]*)")
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_EXAMPLES = "such as R/2030-01-31T02:00:00Z/P1D or '0 2 * * *'"


class Interval:
    """`R[n]/[start]/period`. Each time is reckoned from the start, so the 31st survives February."""

    def __init__(self, count: str, start: str, period: str, zone: tzinfo | None, now: float) -> None:
        self.count = int(count) if count else None
        self.period = period
        self._start_as_given = start
        self.start = _parse_start(start, zone) if start else datetime.fromtimestamp(now, zone or UTC)
        # A day is a step on the zone's calendar, while 24 hours are 24 hours; isodate reads them alike.
        calendar, _, clock = period.partition("T")
        self._calendar = isodate.parse_duration(calendar) if calendar != "P" else timedelta()
        self._seconds = isodate.parse_duration(f"PT{clock}").total_seconds() if clock else 0
        if not self._time(0) + 0.001 <= self._time(1) < math.inf:
            raise ValueError("its period is zero, or no step on a calendar")

    def first(self, now: float) -> float | None:
        return self._time(0)

    def after(self, moment: float) -> float | None:
        steps = 1
        while self._time(steps) <= moment:
            steps *= 2
        due = self._time(bisect_right(range(steps), moment, key=self._time))
        return due if due < math.inf else None

    def text(self, count: int | None, due: float | None) -> str:
        """The schedule as it stands with `count` runs to go."""
        start = self.start if due is None else datetime.fromtimestamp(due, self.start.tzinfo)
        spelt = start.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        if self._start_as_given and due in (None, self._time(0)):
            # Tools that compare a listing with their files define a job again if the text differs.
            spelt = self._start_as_given
        return f"R{'' if count is None else count}/{spelt}/{self.period}"

    def _time(self, steps: int) -> float:
        try:
            day: datetime = self.start + self._calendar * steps if self._calendar and steps else self.start
            moment = day.timestamp() + self._seconds * steps
            datetime.fromtimestamp(moment, day.tzinfo)
        except (OverflowError, ValueError, OSError):
            return math.inf  # Past the year 9999.
        return moment


class CronLine:
    count = None

    def __init__(self, line: str, zone: tzinfo | None) -> None:
        self._line = line
        self._fields = _SHORTHANDS.get(line, line)
        self._zone = zone or UTC

    def first(self, now: float) -> float | None:
        return self.after(now)

    def after(self, moment: float) -> float | None:
        times = CronSim(self._fields, datetime.fromtimestamp(moment, self._zone))
        # In the hour that autumn repeats, the first match may lie in its earlier pass.
        return next((due.timestamp() for due in times if due.timestamp() > moment), None)

    def text(self, count: int | None, due: float | None) -> str:
        return self._line


Schedule = Interval | CronLine


def parse(text: str, time_zone: str | None, created: float) -> Schedule:
    """`created` stands in for a start that was left out."""
    text, zone = text.strip(), ZoneInfo(time_zone) if time_zone else None
    try:
        if interval := _INTERVAL.fullmatch(text):
            count, start, period = interval.groups()
            return Interval(count, start, period, zone, created)
        if text.startswith("R"):
            raise ValueError("it is not R[n]/[start]/period")
        line = CronLine(text, zone)
        if line.first(created) is None:
            raise ValueError("it is never due")
        return line
    except (CronSimError, ValueError, OverflowError, ArithmeticError) as error:
        raise LwjError(f"bad schedule {quoted(text)} ({error}); give one {_EXAMPLES}") from None


def _parse_start(text: str, zone: tzinfo | None) -> datetime:
    start = datetime.fromisoformat(text)
    start = start.replace(tzinfo=zone or start.tzinfo or UTC)
    if start.year < 1970:
        raise ValueError("it starts before 1970")
    return start

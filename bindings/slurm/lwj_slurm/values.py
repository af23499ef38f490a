"""Counts, times, sizes and lists of hosts, as Slurm reads and shows them.

The readers raise `ValueError` with what they take.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Sequence
from itertools import groupby, product
from math import prod

from lwj import limits
from lwj.idset import IdSet
from lwj.units import SIZE_UNITS, parse_duration, scale_up

MEGABYTE = SIZE_UNITS["M"]
_NO_LIMIT = ("infinite", "unlimited", "-1")
_MOST_HOSTS = 1 << 16
_TIME_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}
_DAYS = {"today": 0, "tomorrow": 1}
_CLOCKS = {"midnight": "00:00", "elevenses": "11:00", "noon": "12:00", "fika": "15:00", "teatime": "16:00"}
_CLOCK_FORMS = ("%H:%M", "%H:%M:%S", "%I:%M%p", "%I:%M:%S%p")
_MOMENTS = ("%Y-%m-%d", *(f"%Y-%m-%d{then}{clock}" for then in "T-" for clock in _CLOCK_FORMS))


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,7}", text) or not 0 < int(text) <= limits.TASKS_PER_JOB:
        raise ValueError(f"a number from 1 to {limits.TASKS_PER_JOB}")
    return int(text)


def integer(text: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,10}", text):
        raise ValueError("a whole number")
    return int(text)


def count_range(text: str) -> range:
    """`2` or `2-4`."""
    least, _, most = text.partition("-")
    if found := range(count(least), count(most or least) + 1):
        return found
    raise ValueError("a number, or a rising range such as 2-4")


def time_limit(text: str) -> int:
    """In seconds, rounded up to whole minutes; 0 for none."""
    if text.lower() in _NO_LIMIT:
        return 0
    if not re.fullmatch(r"([0-9]{1,5}-)?[0-9]{1,8}(:[0-9]{1,8}){0,2}", text):
        raise ValueError("minutes, or a time such as 1:30:00 or 2-12")
    seconds = int(text) * 60 if text.isdecimal() else int(parse_duration(text))
    return -(-seconds // 60) * 60


def megabytes(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,9})?)([KMGT]?)B?", text.upper())
    if not found:
        raise ValueError("megabytes, or a size such as 4G")
    return -(-scale_up(found[1], SIZE_UNITS[found[2] or "M"]) // MEGABYTE)


def moment(text: str) -> float:
    """In epoch seconds. A time of day is today's, and a day without its year is this year's."""
    if later := re.fullmatch(rf"now(?:([-+][0-9]{{1,10}})(?:({'|'.join(_TIME_UNITS)})s?)?)?", text.lower()):
        return time.time() + int(later[1] or 0) * _TIME_UNITS[later[2] or "second"]
    text = _CLOCKS.get(text.lower(), text.replace(" ", ""))
    today = _day(0)
    if text.lower() in _DAYS:
        return moment(_day(_DAYS[text.lower()]))
    if day := re.fullmatch(r"([0-9]{2})[./]?([0-9]{2})(?:[./]?([0-9]{2}))?(?:[-T]([0-9]+:[0-9:]+))?", text):
        text = f"{f'20{day[3]}' if day[3] else today[:4]}-{day[1]}-{day[2]}T{day[4] or '00:00'}"
    for form in _MOMENTS:
        try:
            return time.mktime(time.strptime(text if "-" in text else f"{today}T{text}", form))
        except (ValueError, OverflowError):
            continue
    raise ValueError("a time such as 2030-01-31T08:00, 08:00 or now-2hours")


def next_moment(text: str) -> float:
    """As `moment`, but a time of day that has passed is tomorrow's."""
    found, clock = moment(text), _CLOCKS.get(text.lower(), text)
    has_passed = found < time.time() and re.match("[0-9]{1,2}:", clock)
    return moment(f"{_day(1)}T{clock}") if has_passed else found


def _day(later: int) -> str:
    year, month, day = time.localtime()[:3]
    return time.strftime(
        "%Y-%m-%d", time.localtime(time.mktime((year, month, day + later, 12, 0, 0, 0, 0, -1)))
    )


def hosts(text: str) -> list[str]:
    """`node[01-03,7],login` as four nodes and a login."""
    names: list[str] = []
    try:
        for item in re.findall(r"(?:[^,\s\[]|\[[^\]]*\]?)+", text):
            pieces = re.split(r"\[([^\]]*)\]", item)
            choices = [_numbers(piece) if odd % 2 else [piece] for odd, piece in enumerate(pieces)]
            if "[" in "".join(pieces) or len(names) + prod(map(len, choices)) > _MOST_HOSTS:
                raise ValueError
            names += map("".join, product(*choices))
    except ValueError:
        raise ValueError(f"up to {_MOST_HOSTS} hosts, such as node[1-4],login") from None
    return names


def _numbers(text: str) -> list[str]:
    numbers: list[str] = []
    for part in text.split(","):
        (span,) = IdSet.parse(part).ranges
        if len(numbers) + len(span) > _MOST_HOSTS:
            raise ValueError
        numbers += (str(number).zfill(len(part.partition("-")[0])) for number in span)
    return numbers


def show_hosts(names: Iterable[str]) -> str:
    """The inverse of `hosts`, which keeps their order."""
    items = []
    split = ((name.rstrip("0123456789"), name) for name in names)
    for (prefix, is_numbered), group in groupby(split, key=lambda pair: (pair[0], pair[0] != pair[1])):
        numbers = [name[len(prefix) :] for _, name in group]
        if is_numbered and len(numbers) > 1:
            items.append(f"{prefix}[{_show_runs(numbers)}]")
        else:
            items += (prefix + number for number in numbers)
    return ",".join(items)


def _show_runs(numbers: Sequence[str]) -> str:
    runs: list[list[str]] = []
    for number in numbers:
        if runs and number == str(int(runs[-1][-1]) + 1).zfill(len(runs[-1][0])):
            runs[-1][1:] = [number]
        else:
            runs.append([number])
    return ",".join(map("-".join, runs))


def show_counts(counts: Iterable[int]) -> str:
    """`2(x3),1`, for three nodes of two and one of one."""
    runs = ((number, len(list(same))) for number, same in groupby(counts))
    return ",".join(f"{number}(x{times})" if times > 1 else str(number) for number, times in runs)


def show_duration(seconds: float, *, short: bool = False) -> str:
    """`1-02:03:04` or `00:03:04`; the `short` form of that is `3:04`."""
    minutes, second = divmod(max(int(seconds), 0), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if days:
        return f"{days}-{hour:02}:{minute:02}:{second:02}"
    if short:
        return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"
    return f"{hour:02}:{minute:02}:{second:02}"


def show_moment(seconds: float | None, otherwise: str = "Unknown") -> str:
    if seconds is None:
        return otherwise
    form = os.environ.get("SLURM_TIME_FORMAT", "")
    return time.strftime(form if "%" in form else "%Y-%m-%dT%H:%M:%S", time.localtime(seconds))


def show_size(size: int, unit: str = "") -> str:
    """In the largest unit that divides it, unless one is given."""
    exact = (letter for letter in "TGM" if size % SIZE_UNITS[letter] == 0)
    unit = unit or next(exact, "K")
    whole, rest = divmod(size, SIZE_UNITS[unit])
    return f"{size / SIZE_UNITS[unit]:.2f}{unit}" if rest else f"{whole}{unit}" if whole else "0"

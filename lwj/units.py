"""Sizes, durations and fractions, read exactly and shown briefly. Bad text raises `ValueError`."""

import time

SIZE_UNITS = {"B": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40, "P": 1 << 50}
TIME_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

# Shares of a core or a GPU are counted in thousandths, so that they add up exactly.
MILLI = 1000


def parse_decimal(text: str) -> tuple[int, int]:
    """`1.25` as a numerator and a denominator."""
    whole, _, fraction = text.partition(".")
    digits = whole + fraction
    if not (digits.isascii() and digits.isdigit()):
        raise ValueError(text)
    return int(digits), 10 ** len(fraction)


def scale_up(text: str, unit: int) -> int:
    """A decimal times a unit, rounded up."""
    numerator, denominator = parse_decimal(text)
    return -(-numerator * unit // denominator)


def parse_size(text: str) -> int:
    """`4g`, `4GB` or `4GiB` in bytes. A bare number is ambiguous, unless it is 0."""
    number = text.rstrip("BKMGTPIbkmgtpi")
    suffix = text[len(number) :].upper()
    for letter, unit in SIZE_UNITS.items():
        if suffix == letter or (unit > 1 and suffix in (f"{letter}B", f"{letter}IB")):
            return scale_up(number.rstrip(), unit)
    if text == "0":
        return 0
    raise ValueError(text)


def parse_duration(text: str) -> float:
    """`90`, `1.5m`, `2H`, `1h30m`, or a time with `:` or `-` as Slurm reads it, in seconds."""
    if ":" in text or "-" in text:
        return _parse_clock(text)
    # Only a number alone may lack its unit: 1h30 is as likely to mean minutes as seconds.
    seconds, rest = 0.0, text.lower() if text.strip("0123456789.") else f"{text}s"
    for letter, unit in reversed(TIME_UNITS.items()):
        if letter in rest:
            number, _, rest = rest.partition(letter)
            numerator, denominator = parse_decimal(number)
            seconds += numerator * unit / denominator
    if rest:
        raise ValueError(text)
    return plain(seconds)


def _parse_clock(text: str) -> int:
    """`M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`."""
    days, dash, clock = text.rpartition("-")
    numbers = [days, *clock.split(":")] if dash else clock.split(":")
    letters = "dhms"[: len(numbers)] if dash else "hms"[-len(numbers) :]
    if not all(number.isascii() and number.isdigit() for number in numbers):
        raise ValueError(text)
    return sum(int(number) * TIME_UNITS[letter] for number, letter in zip(numbers, letters, strict=True))


def plain(number: float) -> float:
    """A whole number stays a whole number."""
    return int(number) if number == int(number) else number


def to_thousandths(amount: float) -> int:
    return round(amount * MILLI)


def from_thousandths(thousandths: int) -> float:
    return thousandths / MILLI if thousandths % MILLI else thousandths // MILLI


def format_size(size: int) -> str:
    letter, unit = next(
        ((letter, unit) for letter, unit in reversed(SIZE_UNITS.items()) if size >= unit), ("B", 1)
    )
    return f"{plain(round(size / unit, 1))}{letter}"


def format_duration(seconds: float) -> str:
    """`0.4s`, `59s`, `2m05s`, `3h20m`, `1d02h`."""
    whole = int(seconds)
    for large, small in ("dh", "hm", "ms"):
        count, rest = divmod(whole, TIME_UNITS[large])
        if count:
            return f"{count}{large}{rest // TIME_UNITS[small]:02}{small}"
    return f"{plain(round(seconds, 1)) if seconds < 10 else whole}s"


def format_time(epoch_seconds: float) -> str:
    """`14:05:09` on the local clock, with the date if it is not today."""
    clock = time.localtime(epoch_seconds)
    return time.strftime("%H:%M:%S" if clock[:3] == time.localtime()[:3] else "%Y-%m-%d %H:%M", clock)

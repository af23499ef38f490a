"""The kinds of value that an option, a setting or a job's field can hold.

`parse` reads what people type, `check` takes what programs send, and both return the stored form or
raise `ValueError`. `Option` turns that into a line that names the option and says what it `wants`.
"""

from __future__ import annotations

from lwj import units
from lwj.idset import LARGEST_ID, IdSet

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Kind:
    wants = "a value"
    metavar = "VALUE"  # Empty for a flag that takes no argument.
    json_types: tuple[str, ...] = ("string",)

    def parse(self, text: str) -> Any:
        return self.check(text)

    def check(self, value: object) -> Any:
        raise NotImplementedError

    def loosen(self, value: object) -> object:
        """What to check in place of a value from the KVS or from Lua, where 1 is as good as "1" or true."""
        return value

    def combine(self, earlier: Any, later: Any) -> Any:
        """The value of an option that was given twice."""
        return later


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


class Switch(Kind):
    wants = "true or false"
    metavar = ""
    json_types = ("boolean",)

    def check(self, value: object) -> bool:
        _require(isinstance(value, bool))
        return bool(value)

    def loosen(self, value: object) -> object:
        return bool(value) if value in (0, 1) else value


class Text(Kind):
    """Text that could be a program's argument, so without NUL."""

    def __init__(self, metavar: str = "TEXT", *, empty: bool = False, most: int = 0) -> None:
        self.metavar = metavar
        self.wants = "text" if empty else "text that is not empty"
        if most:
            self.wants += f" and has at most {most} characters"
        self.empty = empty
        self.most = most

    def check(self, value: object) -> str:
        if not isinstance(value, str) or "\0" in value or not (value or self.empty):
            raise ValueError
        _require(not self.most or len(value) <= self.most)
        value.encode(errors="surrogateescape")  # Other lone surrogates stand for no bytes.
        return value

    def loosen(self, value: object) -> object:
        return str(value).lower() if isinstance(value, int | float) else value


class Choice(Kind):
    def __init__(self, *choices: str, metavar: str = "NAME") -> None:
        self.choices = choices
        self.metavar = metavar
        self.wants = f"one of {', '.join(choices)}"

    def check(self, value: object) -> str:
        _require(value in self.choices)
        return str(value)


class _Number(Kind):
    metavar = "N"

    def loosen(self, value: object) -> object:
        try:
            return self.parse(value) if isinstance(value, str) else value
        except ValueError:
            return value


class Integer(_Number):
    json_types = ("integer",)

    def __init__(self, least: int = 0, most: int = LARGEST_ID) -> None:
        self.least, self.most = least, most
        bounds = f"of at least {least}" if most == LARGEST_ID else f"from {least} to {most}"
        self.wants = f"a whole number {bounds}"

    def parse(self, text: str) -> int:
        _require(text.isascii() and "_" not in text)
        return self.check(int(text))

    def check(self, value: object) -> int:
        if type(value) is not int or not self.least <= value <= self.most:
            raise ValueError
        return value


class Amount(_Number):
    """Cores or GPUs, in steps of a thousandth."""

    json_types = ("number",)
    most = 1 << 20

    def __init__(self, wants: str, *, least: float, whole_above_one: bool = False) -> None:
        self.wants = wants
        self.least = least
        self.whole_above_one = whole_above_one

    def parse(self, text: str) -> float:
        numerator, denominator = units.parse_decimal(text)
        return self.check(numerator / denominator)

    def check(self, value: object) -> float:
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise ValueError
        _require(self.least <= value <= self.most)
        # Rounding down lets three thirds share one GPU.
        amount = units.from_thousandths(int(value * units.MILLI + 1e-6))
        _require(amount or not value)
        _require(not self.whole_above_one or value <= 1 or value == int(value))
        return amount


class Size(Kind):
    """Bytes. Programs may send a number; people must give the unit."""

    metavar = "SIZE"
    json_types = ("integer", "string")

    def __init__(self, *words: str, least: int = 1) -> None:
        self.words = words
        self.least = least
        self.wants = ", or ".join(("a size with its unit, such as 512M or 4G", *words))

    def check(self, value: object) -> int | str:
        if isinstance(value, str) and value in self.words:
            return value
        size = units.parse_size(value) if isinstance(value, str) else value
        return Integer(self.least).check(size)


class Duration(Kind):
    """Seconds, rounded up if they must be `whole`."""

    wants = "a time such as 30s, 5m, 1h30m, 2d or 1:30:00"
    metavar = "TIME"
    json_types = ("number", "string")
    most = 1 << 32

    def __init__(self, *, whole: bool = False) -> None:
        self.whole = whole

    def check(self, value: object) -> float:
        seconds = units.parse_duration(value) if isinstance(value, str) else value
        if isinstance(seconds, bool) or not isinstance(seconds, int | float):
            raise ValueError
        _require(0 <= seconds <= self.most)
        return int(-(-seconds // 1)) if self.whole else seconds


class Ids(Kind):
    """An id set, stored as its text."""

    wants = "ids such as 7 or 1-4,9"
    json_types = ("string", "integer", "array")

    def __init__(self, metavar: str = "IDS") -> None:
        self.metavar = metavar

    def check(self, value: object) -> str:
        if isinstance(value, list | tuple | range):
            ids = IdSet(map(Integer().check, value))
        else:
            ids = IdSet.parse(value) if isinstance(value, str) else IdSet([Integer().check(value)])
        _require(ids.ranges)
        return str(ids)

    def combine(self, earlier: str, later: str) -> str:
        return self.check(f"{earlier},{later}")


class Ports(Ids):
    wants = "ports such as 15000 or 15000-15099"

    def __init__(self) -> None:
        super().__init__("PORTS")

    def check(self, value: object) -> str:
        ports = super().check(value)
        ranges = IdSet.parse(ports).ranges
        _require(ranges[0].start > 0 and ranges[-1].stop <= 1 << 16)
        return ports


class Words(Kind):
    """A list of texts. As a flag, each use adds one."""

    json_types = ("array",)

    def __init__(self, metavar: str = "ARG", *, empty: bool = True) -> None:
        self.metavar = metavar
        self.wants = "a list of strings" if empty else "a list of strings, at least one"
        self.empty = empty

    def parse(self, text: str) -> list[str]:
        return [text]

    def check(self, value: object) -> list[str]:
        if not isinstance(value, list | tuple) or not (value or self.empty):
            raise ValueError
        Text(empty=True).check("".join(value))  # Joining checks every type at the speed of C.
        return list(value)

    def loosen(self, value: object) -> object:
        """Lua's empty table arrives as an object."""
        return list(map(Text().loosen, value)) if isinstance(value, list) or value == {} else value

    def combine(self, earlier: list[str], later: list[str]) -> list[str]:
        return earlier + later


class TextTable(Kind):
    """Names with their texts, such as an environment."""

    wants = "a table of names and strings"
    json_types = ("object",)

    def check(self, value: object) -> dict[str, str]:
        if not isinstance(value, dict):
            raise ValueError
        # Joining checks every type at the speed of C.
        names = "".join(value)
        _require("" not in value and "=" not in names)
        Text(empty=True).check(names + "".join(value.values()))
        return value

    def loosen(self, value: object) -> object:
        if not isinstance(value, dict):
            return value
        return {name: Text().loosen(text) for name, text in value.items()}


class Json(Kind):
    """A value that the broker works out. Its numbers are amounts and times, so none is negative."""

    def __init__(self, *json_types: str) -> None:
        self.json_types = json_types
        self.wants = f"a JSON {' or '.join(json_types)}"

    def check(self, value: object) -> object:
        classes = {"object": dict, "array": list, "number": (int, float), "string": str}
        _require(any(isinstance(value, classes[name]) for name in self.json_types))  # type: ignore[arg-type]
        _require(not isinstance(value, int | float) or (type(value) is not bool and 0 <= value <= LARGEST_ID))
        return value

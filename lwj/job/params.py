"""A job's parameters, and the two ways in which each job of an array gets its own.

A *grid* maps each name to its values: a list, or a range of integers as the text `1..3`. It is stored once,
and a job's parameters follow from its index. A list of *points* spells each job out instead.
"""

from __future__ import annotations

from errno import E2BIG

from lwj import limits, wire
from lwj.errors import LwjError, quoted
from lwj.idset import LARGEST_ID
from lwj.kinds import Kind, Text, Words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    Axes = Mapping[str, str | list[Any]]

BUILT_IN = ("id", "taskid", "cmd", "index")  # The placeholders that lwj fills in itself.
POINT_MARK = "\0"  # A job's row holds a point in the place of its line of `--each`, which has no NUL.


class Params(Kind):
    wants = "a table of names and values, each a string, a number, true, false or null"
    json_types = ("object",)

    def check(self, value: object) -> dict[str, object]:
        if not isinstance(value, dict):
            raise ValueError
        return {Text().check(name): _scalar(member) for name, member in value.items()}


class Grid(Kind):
    wants = "a name and its values, such as lr=0.1,0.01 or seed=1..3"
    metavar = "NAME=VALUES"
    json_types = ("object",)

    def parse(self, text: str) -> Axes:
        name, values = text.split("=", 1)
        return self.check({name: values})

    def check(self, value: object) -> Axes:
        if not isinstance(value, dict) or not value:
            raise ValueError
        grid = {_checked_name(name): _axis(name, values) for name, values in value.items()}
        _refuse_too_many(size(grid))
        return grid

    def combine(self, earlier: Axes, later: Axes) -> Axes:
        for name in earlier.keys() & later.keys():
            raise LwjError(f"the grid has {quoted(name)} twice; give all of its values at once, with commas")
        return self.check({**earlier, **later})


class Points(Kind):
    wants = "a list of tables, each with params and perhaps a cmdline of its own"
    json_types = ("array",)

    def check(self, value: object) -> list[dict[str, Any]]:
        if not isinstance(value, list | tuple) or not value:
            raise ValueError
        _refuse_too_many(len(value))
        kinds = {"params": Params(), "cmdline": Words(empty=False)}
        if not all(isinstance(point, dict) and point.keys() <= kinds.keys() for point in value):
            raise ValueError
        return [{name: kinds[name].check(member) for name, member in point.items()} for point in value]


def values_of(axis: str | list[Any]) -> Sequence[Any]:
    if isinstance(axis, list):
        return axis
    first, last = axis.split("..")
    return range(int(first), int(last) + 1)


def size(grid: Axes) -> int:
    count = 1
    for axis in grid.values():
        count *= len(values_of(axis))
    return count


def at(grid: Axes, index: int) -> dict[str, Any]:
    """One job's parameters. The last changes fastest, as in nested loops."""
    params = dict.fromkeys(grid)
    for name in reversed(params):
        values = values_of(grid[name])
        index, place = divmod(index, len(values))
        params[name] = values[place]
    return params


def as_line(point: Mapping[str, Any]) -> str:
    return POINT_MARK + wire.pack(point).decode(errors="surrogateescape")


def fields_of_line(line: str) -> dict[str, Any]:
    """What a job has of its own, from its line of `--each` or from `as_line`."""
    if line.startswith(POINT_MARK):
        return dict(wire.unpack(line[1:].encode(errors="surrogateescape")))
    return {"cmdline": ["sh", "-c", line]}


def label(params: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items())


def _checked_name(name: object) -> str:
    if not (isinstance(name, str) and name.replace("-", "_").replace(".", "_").isidentifier()):
        raise LwjError(f"{quoted(name)} cannot name a parameter; use letters, digits, _, - and dots")
    if name in BUILT_IN:
        raise LwjError(f"lwj fills in {{{{{name}}}}} itself; give the parameter another name")
    return name


def _axis(name: str, values: object) -> str | list[Any]:
    if isinstance(values, range):
        _refuse_too_many(len(values))
        values = f"{values[0]}..{values[-1]}" if values and values.step == 1 else list(values)
    if isinstance(values, list | tuple) and values:
        return list(map(_scalar, values))
    if not isinstance(values, str) or "\0" in values:
        raise LwjError(f"the grid's {quoted(name)} takes a list of values, not {quoted(values)}")
    texts = [text.replace("\0", ",") for text in values.replace("\\,", "\0").split(",")]
    if "" in texts:
        raise LwjError(f"the grid's {quoted(name)} has an empty value in {quoted(values)}; leave it out")
    parts = [_range(text) or [Text().check(text)] for text in texts]
    _refuse_too_many(sum(map(len, parts)))
    if len(parts) == 1 and isinstance(parts[0], range):
        return f"{parts[0][0]}..{parts[0][-1]}"
    return [value for part in parts for value in part]


def _range(text: str) -> range | list[str] | None:
    ends = text.split("..")
    if len(ends) != 2 or not all(end.isascii() and end.removeprefix("-").isdigit() for end in ends):
        return None
    first, last = (_scalar(int(end)) for end in ends)
    if first > last:
        raise LwjError(f"the range {quoted(text)} is empty; write {last}..{first}")
    if any(len(end) > 1 and end.startswith("0") for end in ends):  # Such as the numbers in file names.
        _refuse_too_many(last - first + 1)
        return [str(number).zfill(max(map(len, ends))) for number in range(first, last + 1)]
    return range(first, last + 1)


def _scalar(value: Any) -> Any:
    """Only what JSON holds exactly."""
    if isinstance(value, str):
        return Text(empty=True).check(str(value))
    if value is None or (isinstance(value, int) and abs(value) <= LARGEST_ID):
        return value
    if isinstance(value, float) and abs(value) < float("inf"):
        return float(value)
    raise LwjError(f"a parameter cannot hold {quoted(value)}; give it as a string")


def _refuse_too_many(count: int) -> None:
    if count > limits.JOBS_PER_ARRAY:
        raise LwjError(f"{count} jobs are more than the {limits.JOBS_PER_ARRAY} of an array; split it", E2BIG)

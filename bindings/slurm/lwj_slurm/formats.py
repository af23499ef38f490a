"""The format strings of squeue and sinfo: `-o '%.18i %j'` and `-O 'JobID:.18,Name'`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from lwj.errors import LwjError, nearest, printable, quoted

Row = TypeVar("Row")
_LONG_WIDTH = 20
_WIDEST = 4096
_FITTED = -1  # sinfo's `#`: as wide as the longest value.


class Field(NamedTuple, Generic[Row]):
    """`letter` is for -o, and may be empty. `value` is a constant where the field has no meaning here."""

    name: str
    letter: str
    header: str
    value: Callable[[Row], object] | str

    def of(self, row: Row) -> str:
        return self.value if isinstance(self.value, str) else printable(str(self.value(row)))


class Column(NamedTuple, Generic[Row]):
    field: Field[Row]
    width: int = 0
    is_right: bool = False
    suffix: str = ""

    def fit(self, text: str) -> str:
        if self.width:
            text = (text.rjust if self.is_right else text.ljust)(self.width)[: self.width]
        return text + self.suffix


def parse_short(text: str, fields: Sequence[Field[Row]]) -> list[Column[Row]]:
    by_letter = {field.letter: field for field in fields if field.letter}
    if text == "%all":
        return [
            Column(field, suffix="|" * (n < len(by_letter))) for n, field in enumerate(by_letter.values(), 1)
        ]
    prefix, *items = text.split("%")
    columns: list[Column[Row]] = [Column(Field("", "", "", ""), suffix=prefix)]
    for item in items:
        found = re.fullmatch(r"(\.?)(#|[0-9]*)(.?)(.*)", item, re.DOTALL)
        assert found
        if found[3] not in by_letter:
            raise LwjError(f"Invalid format specification {quoted(f'%{item}')}; -o %all shows all fields")
        width = _FITTED if found[2] == "#" else _width(found[2])
        columns.append(Column(by_letter[found[3]], width, bool(found[1]), found[4]))
    return columns


def parse_long(text: str, fields: Sequence[Field[Row]]) -> list[Column[Row]]:
    if text.lower() == "all":
        return parse_short("%all", fields)
    by_name = {field.name.lower(): field for field in fields}
    columns = []
    for item in filter(None, text.split(",")):
        name, colon, rest = item.partition(":")
        if name.lower() not in by_name:
            remedy = nearest(name, (field.name for field in fields), "leave it out")
            raise LwjError(f"Invalid format specification {quoted(name)}; {remedy}")
        found = re.fullmatch(r"(\.?)([0-9]*)(.*)", rest, re.DOTALL)
        assert found
        width = _width(found[2]) if colon else _LONG_WIDTH
        columns.append(Column(by_name[name.lower()], width, bool(found[1]), found[3]))
    return columns


def _width(digits: str) -> int:
    return min(int(digits[:9] or 0), _WIDEST)


def show(columns: Sequence[Column[Row]], rows: Iterable[Row], *, header: bool) -> None:
    lines = [[column.field.header for column in columns]]
    lines += ([column.field.of(row) for column in columns] for row in rows)
    fitted = [
        column._replace(width=max(len(line[at]) for line in lines)) if column.width == _FITTED else column
        for at, column in enumerate(columns)
    ]
    for line in lines[not header :]:
        print("".join(map(Column.fit, fitted, line)))


def sort(rows: list[Row], keys: str, fields: Sequence[Field[Row]]) -> None:
    """By `--sort`, such as `P,-i`. Numbers in the texts count as numbers."""
    for key in reversed(keys.split(",")):
        field = parse_short(f"%{key.lstrip('+-#')}", fields)[1].field

        def natural(row: Row, field: Field[Row] = field) -> list[tuple[int, str]]:
            pieces = re.split(r"([0-9]+)", field.of(row))
            return [(len(piece) if piece.isdecimal() else 0, piece) for piece in pieces]

        rows.sort(key=natural, reverse=key.startswith("-"))

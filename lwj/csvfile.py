"""CSV that is safe to open in a spreadsheet: text stays text, and numbers stay numbers."""

import csv
import io
import re
from collections.abc import Iterable

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")


def format_rows(rows: Iterable[Iterable[object]]) -> str:
    """The lines of these rows, of which the first may be the header. `None` is an empty cell."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) and not is_number(text) else text

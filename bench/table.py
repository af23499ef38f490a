"""Results as a Markdown table."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

COLUMNS = ("Work", "lwj", "Baseline", "Ratio")


class Result(NamedTuple):
    work: str
    ours: str
    baseline: str
    ratio: str
    target: str


def table_head(titles: Sequence[str]) -> str:
    return f"{table_row(titles)}\n{'|---' * len(titles)}|"


def table_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"

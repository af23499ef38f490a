"""Tables for people: aligned columns, users' text made harmless, and colour on a terminal only."""

from __future__ import annotations

import os

from lwj.errors import printable
from lwj_cmd.terminal import STDOUT, say

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable

BOLD, RED, GREEN, YELLOW, CYAN = 1, 31, 32, 33, 36
GAP = "  "
NARROWEST_FOLD = 30


class Styled(str):
    """A cell with a colour."""

    style: int

    def __new__(cls, text: str, style: int) -> Styled:
        cell = super().__new__(cls, text)
        cell.style = style
        return cell


class Table:
    """Rows may come in several pages. The titles go before the first, and columns only ever widen.

    On a terminal, a last cell that is too long is folded between its words.
    """

    def __init__(self, *titles: str) -> None:
        self._unsaid: list[Collection[object]] = [[Styled(title, BOLD) for title in titles]]
        self._widths = [0] * len(titles)
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self._coloured = os.isatty(STDOUT) and not plain
        self._columns = os.get_terminal_size(STDOUT).columns if os.isatty(STDOUT) else 0

    def say(self, rows: Iterable[Collection[object]]) -> None:
        page, self._unsaid = [*self._unsaid, *rows], []
        texts = [[printable(str(cell)) for cell in row] for row in page]
        for row in texts:
            self._widths = list(map(max, self._widths, map(width, row)))
        if page:
            say("\n".join(map(self._line, page, texts)))

    def _line(self, cells: Collection[object], texts: list[str]) -> str:
        padded = []
        for cell, text, room in zip(cells, texts, self._widths, strict=True):
            coloured = (
                f"\033[{cell.style}m{text}\033[0m" if self._coloured and isinstance(cell, Styled) else text
            )
            padded.append(coloured + " " * (room - width(text)))
        start = sum(self._widths[:-1]) + len(GAP) * (len(texts) - 1)
        if self._columns and texts[-1] and start + width(texts[-1]) > self._columns:
            return self._folded(GAP.join([*padded[:-1], ""]), start, texts[-1])
        return GAP.join(padded).rstrip()

    def _folded(self, head: str, start: int, last: str) -> str:
        """The last cell stays in its column if that has room, and else goes below the second."""
        import textwrap

        if self._columns - start < NARROWEST_FOLD:
            if " " not in last:
                return head + last
            start = self._widths[0] + len(GAP)
            head = f"{head.rstrip()}\n{' ' * start}"
        room = max(self._columns - start, NARROWEST_FOLD)
        lines = textwrap.wrap(last, room, break_long_words=False, break_on_hyphens=False)
        return head + f"\n{' ' * start}".join(lines)


def width(text: str) -> int:
    """The columns that text takes on a terminal."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."

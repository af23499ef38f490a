"""Sets of ids, written `0-3,7`."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

LARGEST_ID = (1 << 53) - 1  # JSON and Lua numbers are exact up to here.


class IdSet:
    """An immutable set of ids, kept as sorted ranges so that `1-1000000` costs nothing."""

    __slots__ = ("ranges",)

    def __init__(self, ids: Iterable[int | range] = ()) -> None:
        spans = sorted((i.start, i.stop) if isinstance(i, range) else (i, i + 1) for i in ids)
        self.ranges: list[range] = []
        for start, stop in spans:
            if self.ranges and start <= self.ranges[-1].stop:
                last = self.ranges[-1]
                self.ranges[-1] = range(last.start, max(last.stop, stop))
            elif start < stop:
                self.ranges.append(range(start, stop))

    @classmethod
    def parse(cls, text: str) -> IdSet:
        """Read `0-3,7` or `[0-3,7]`. Raises `ValueError`."""
        inner = text[1:-1] if text[:1] == "[" and text[-1:] == "]" else text
        return cls(_parse_range(part.strip()) for part in inner.split(",")) if inner else cls()

    def __str__(self) -> str:
        return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else f"{span[0]}" for span in self.ranges)

    def bracketed(self) -> str:
        """As wreck shows it: `3`, but `[0-3]`."""
        return f"[{self}]" if len(self) > 1 else str(self)

    def __repr__(self) -> str:
        return f"IdSet.parse('{self}')"

    def __iter__(self) -> Iterator[int]:
        for span in self.ranges:
            yield from span

    def __len__(self) -> int:
        return sum(map(len, self.ranges))

    def __contains__(self, number: int) -> bool:
        return any(number in span for span in self.ranges)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IdSet) and self.ranges == other.ranges

    def __hash__(self) -> int:
        return hash(tuple(self.ranges))

    def __or__(self, other: IdSet) -> IdSet:
        return IdSet(self.ranges + other.ranges)

    def __sub__(self, other: IdSet) -> IdSet:
        left, holes, at = [], other.ranges, 0
        for span in self.ranges:
            start = span.start
            while at < len(holes) and holes[at].start < span.stop:
                left.append(range(start, holes[at].start))
                start = max(start, holes[at].stop)
                if start > span.stop:
                    break  # This hole may reach into the next span.
                at += 1
            left.append(range(start, span.stop))
        return IdSet(span for span in left if span)


def _parse_range(text: str) -> range:
    ends = text.split("-")
    if len(ends) > 2 or not all(end.isascii() and end.isdigit() for end in ends):
        raise ValueError(text)
    first, last = int(ends[0]), int(ends[-1])
    if not first <= last <= LARGEST_ID:
        raise ValueError(text)
    return range(first, last + 1)

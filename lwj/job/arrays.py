"""The indexes of an array, written as for Slurm: `0-99`, `1,5,10-19`, or with a step, `0-100:5`."""

from __future__ import annotations

from errno import E2BIG

from lwj import limits
from lwj.errors import LwjError
from lwj.idset import IdSet
from lwj.kinds import Integer, Kind, Text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


class Indexes(Kind):
    """Stored as their text, which is short however many they are."""

    wants = "indexes such as 0-99, 1,5,10-19 or 0-100:5"
    metavar = "INDEXES"

    def check(self, value: object) -> str:
        text = Text().check(value)
        _spans(text)
        return text


def indexes(text: str) -> Sequence[int]:
    """In rising order, and each once."""
    spans = _spans(text)
    return spans[0] if len(spans) == 1 else sorted(set().union(*spans))


def _spans(text: str) -> list[range]:
    runs, stepped = [], []
    for part in (text[1:-1] if text[0] + text[-1] == "[]" else text).split(","):
        ends, colon, step = part.partition(":")
        (span,) = IdSet.parse(ends).ranges
        if colon:
            stepped.append(span[:: Integer(1).parse(step)])
        else:
            runs.append(span)
    spans = [*IdSet(runs).ranges, *stepped]
    if (count := sum(map(len, spans))) > limits.JOBS_PER_ARRAY:
        raise LwjError(f"{count} jobs are more than the {limits.JOBS_PER_ARRAY} of an array; split it", E2BIG)
    return spans

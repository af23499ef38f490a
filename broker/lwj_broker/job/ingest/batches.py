"""Sorting ended jobs into batches, each of which one submission can repeat. It reads rows, not jobs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from lwj import wire
from lwj.idset import IdSet
from lwj.job import views
from lwj_broker.job.table import JobTable
from lwj_broker.storage.store import to_text

_SPECS = """SELECT id, last FROM specs
    WHERE id BETWEEN (SELECT max(id) FROM specs WHERE id <= ?) AND ? ORDER BY id"""
_SUMMARY = """SELECT min(array_index), max(array_index), count(line), count(overrides),
    min(overrides), max(overrides) FROM jobs WHERE id BETWEEN ? AND ?"""
_ROWS = "SELECT id, array_index, line, overrides FROM jobs WHERE id BETWEEN ? AND ? ORDER BY id"


@dataclass
class Batch:
    request: dict[str, Any]
    has_lines: bool  # Unless its jobs were given another command.
    spans: list[range] = field(default_factory=list)
    index_spans: list[range] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(map(len, self.spans))

    @property
    def indexes(self) -> Sequence[int] | None:
        return self.index_spans[0] if len(self.index_spans) == 1 else list(chain(*self.index_spans)) or None

    def add(self, ids: range, first_index: int | None, line: bytes | None) -> None:
        _extend(self.spans, ids)
        if first_index is not None:
            _extend(self.index_spans, range(first_index, first_index + len(ids)))
        if line is not None and self.has_lines:
            self.lines.append(to_text(line))


def batches_of(ids: IdSet, table: JobTable) -> list[Batch]:
    """In the order of their submissions, so that parents come before their children."""
    batches: dict[tuple[int, bytes], Batch] = {}
    by_overrides: dict[tuple[int, bytes | None], Batch] = {}
    for spec, span in _by_submission(ids, table):
        if "parts" in table.spec(spec).fields:  # A step runs again only as part of its parent's script.
            continue
        for some, index, line, packed in _alike(span, table):
            if (batch := by_overrides.get((spec, packed))) is None:
                own = views.request_of(wire.unpack(packed)) if packed else {}
                own.pop("hold", None)
                limit = own.pop("max_running", None)
                new = Batch(views.request_of(table.spec(spec).fields) | own, "cmdline" not in own)
                batch = batches.setdefault((spec, wire.pack(sorted(own.items()))), new)
                by_overrides[spec, packed] = batch
                if limit:  # Jobs that ended before an update still have the old one.
                    batch.request["max_running"] = limit
            batch.add(some, index, line)
    return list(batches.values())


def _by_submission(ids: IdSet, table: JobTable) -> Iterator[tuple[int, range]]:
    for span in ids.ranges:
        for first, last in table.query(_SPECS, (span[0], span[-1])).fetchall():
            yield first, range(max(first, span.start), min(last + 1, span.stop))


def _alike(span: range, table: JobTable) -> Iterator[tuple[range, int | None, bytes | None, bytes | None]]:
    """Jobs that differ only by consecutive indexes, with their first index, line and overrides."""
    ends = span[0], span[-1]
    low, high, lines, overridden, least, most = table.query(_SUMMARY, ends).fetchone()
    is_consecutive = low is not None and high - low == len(span) - 1
    if is_consecutive and not lines and least == most and overridden in (0, len(span)):
        yield span, low, None, least
        return
    for job_id, index, line, overrides in table.query(_ROWS, ends).fetchall():
        yield range(job_id, job_id + 1), index, line, overrides


def _extend(spans: list[range], more: range) -> None:
    if spans and spans[-1].stop == more.start:
        spans[-1] = range(spans[-1].start, more.stop)
    else:
        spans.append(more)

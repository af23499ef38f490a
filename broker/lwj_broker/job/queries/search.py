"""A page of jobs in some order, perhaps only of those whose name, command or parameters hold a text.

No index serves this, since each would slow every job. So the table is read a slice at a time, between which
other clients are served, and only the best rows so far are kept.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lwj import wire
from lwj.job import params
from lwj.job.paging import SORT
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Request, handles
from lwj_broker.job import bulk
from lwj_broker.job.describe import listing_of
from lwj_broker.job.queue import JobQueue
from lwj_broker.job.selection import PAGE, Selection
from lwj_broker.job.table import JobTable
from lwj_broker.storage.store import to_blob, to_text

Place = tuple[Any, int]  # Of a job in the order: its value, and its id.

_IDS_IN_A_SLICE = 20_000
_VALUES = {
    "id": "id",
    "name": "coalesce(name, x'')",
    "state": "coalesce(outcome, char(state))",  # Active jobs first, in the order of their life.
    "exit_code": "coalesce(exit_code, -1)",
    "end_time": "coalesce(ended, 0)",
}
_HAS_TEXT = """(instr(lower(name), ?) OR instr(lower(line), ?)
    OR spec IN (SELECT value FROM json_each(?)) OR id IN (SELECT value FROM json_each(?)))"""
_SPECS = """SELECT id, last, fields FROM specs
    WHERE id >= coalesce((SELECT max(id) FROM specs WHERE id <= ?), 0) AND id < ?"""
_GRID_KEY = wire.pack("grid")


@dataclass(frozen=True)
class _Query(Selection):
    text: str = ""
    column: str = "id"
    descending: bool = False

    def slices(self, table: JobTable, after: int) -> Iterator[range]:
        ids = range(1, table.last_id + 1)
        if self.ids:
            ids = range(self.ids.ranges[0].start, min(self.ids.ranges[-1].stop, ids.stop))
        if after and self.column == "id":
            earlier, later = (
                range(ids.start, min(after, ids.stop)),
                range(max(after + 1, ids.start), ids.stop),
            )
            ids = earlier if self.descending else later
        starts = range(0, len(ids), _IDS_IN_A_SLICE)
        return (ids[at : at + _IDS_IN_A_SLICE] for at in (reversed(starts) if self.descending else starts))

    def place_of(self, table: JobTable, job_id: int) -> Place:
        if self.column == "id":
            return job_id, job_id
        table.get(job_id)
        (value,) = table.query(f"SELECT {_VALUES[self.column]} FROM jobs WHERE id = ?", (job_id,)).fetchone()
        return value, job_id

    def between(
        self, table: JobTable, within: range, after: Place | None, before: Place | None, size: int
    ) -> Iterator[Place]:
        """The first `size` places of each of its ranges `within` a slice."""
        value = _VALUES[self.column]
        later, earlier, direction = ("<", ">", "DESC") if self.descending else (">", "<", "ASC")
        conditions = {
            f"({value}, id) {sign} (?, ?)": at for sign, at in ((later, after), (earlier, before)) if at
        }
        more = "".join(f" AND {condition}" for condition in conditions)
        more_values = [part for place in conditions.values() for part in place]
        if self.text:
            needle = to_blob(self.text).lower()
            ids = [int(needle)] if needle.isdigit() and len(needle) < 18 else []
            ids += [*_grid_jobs_with(table, needle, within), *_points_with(table, needle, within)]
            more += f" AND {_HAS_TEXT}"
            more_values += [
                needle,
                needle,
                json.dumps(list(_specs_with(table, needle, within))),
                json.dumps(ids),
            ]
        order = f"ORDER BY {value} {direction}, id {direction} LIMIT {size}"
        for where, values in self._scans(table, within):
            yield from table.query(
                f"SELECT {value}, id FROM jobs {where}{more} {order}", values + more_values
            )


def _specs_with(table: JobTable, needle: bytes, within: range) -> Iterator[int]:
    """The submissions whose command holds this text. Their other fields may hold secrets, and never match."""
    word = max(needle.split(b" "), key=len)
    for spec, _, packed in table.query(_SPECS, (within.start, within.stop)):
        if (
            word in packed.lower()
            and needle in to_blob(" ".join(wire.unpack(packed).get("cmdline", ()))).lower()
        ):
            yield spec


def _grid_jobs_with(table: JobTable, needle: bytes, within: range) -> Iterator[int]:
    """Those whose `params.label` holds this text. SQLite spells the labels, since a grid may be huge."""
    with_grids = table.query(f"{_SPECS} AND instr(fields, ?)", (within.start, within.stop, _GRID_KEY))
    for first, last, packed in with_grids.fetchall():
        if grid := wire.unpack(packed).get("grid"):
            label, values = _label_in_sql(grid)
            query = f"SELECT id FROM jobs WHERE instr(lower({label}), ?) AND id BETWEEN ? AND ?"
            bounds = max(first, within.start), min(last, within[-1])
            yield from (job_id for (job_id,) in table.query(query, [*values, needle, *bounds]))


def _label_in_sql(grid: dict[str, Any]) -> tuple[str, list[object]]:
    """The expression, and the values that it takes."""
    parts: list[str] = []
    values: list[object] = []
    stride = params.size(grid)
    for name, axis in grid.items():
        choices = params.values_of(axis)
        stride //= len(choices)
        place = f"array_index / {stride} % {len(choices)}"
        if isinstance(choices, range):
            parts.append(f"? || ({choices.start} + {place})")
            values.append(f"{name}=")
        else:
            parts.append(f"json_extract(?, '$[' || ({place}) || ']')")
            values.append(json.dumps([params.label({name: choice}) for choice in choices]))
    return " || ' ' || ".join(parts), values


def _points_with(table: JobTable, needle: bytes, within: range) -> Iterator[int]:
    query = "SELECT id, line FROM jobs WHERE id >= ? AND id < ? AND substr(line, 1, 1) = ?"
    for job_id, line in table.query(query, (within.start, within.stop, to_blob(params.POINT_MARK))):
        if needle in to_blob(params.label(params.fields_of_line(to_text(line)).get("params", {}))).lower():
            yield job_id


class Search:
    def __init__(self, table: JobTable, queue: JobQueue, rounds: Rounds) -> None:
        self._table = table
        self._queue = queue
        self._rounds = rounds

    @handles("job.search")
    def search(
        self,
        request: Request,
        jobs: dict[str, Any],
        text: str = "",
        sort: str = "id",
        after: int = 0,
        limit: int = PAGE,
    ) -> None:
        """Like `job.list`, in the order of `sort`. `after` is the id of the job that precedes the page."""
        table, size = self._table, max(1, min(limit, PAGE))
        query = _Query(
            **vars(Selection.parse(jobs)),
            text=text,
            column=SORT.check(sort).removeprefix("-"),
            descending=sort.startswith("-"),
        )
        start = query.place_of(table, after) if after else None
        best: list[Place] = []  # One more than the page tells whether another follows.

        def read_slices() -> Iterator[None]:
            for within in query.slices(table, after):
                worst = best[size] if len(best) > size else None
                if not request.is_open or (worst and query.column == "id"):
                    return
                found = query.between(table, within, start, worst, size + 1)
                best[:] = sorted([*best, *found], reverse=query.descending)[: size + 1]
                yield

        def answer(_: int) -> None:
            page = filter(None, (table.find(job_id) for _, job_id in best[:size]))
            listings = [listing_of(job, self._queue.reason(job)) for job in page]
            request.reply({"jobs": listings, "next": best[size - 1][1] if len(best) > size else None})

        request.hold()
        bulk.in_slices(self._rounds, read_slices(), answer)

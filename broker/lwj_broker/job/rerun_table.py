"""Which new job repeats which old one. It is stored by ranges, so a million reruns take one row."""

from collections.abc import Iterator

from lwj.idset import IdSet
from lwj_broker.storage.store import Store

# The jobs `first` to `last` were last run again as those whose ids are higher by `distance`.
_SCHEMA = """CREATE TABLE IF NOT EXISTS reruns (
    first INTEGER PRIMARY KEY, last INTEGER NOT NULL, distance INTEGER NOT NULL)"""
_OVERLAPPING = """SELECT * FROM reruns WHERE last >= ?1
    AND first BETWEEN coalesce((SELECT max(first) FROM reruns WHERE first <= ?1), 0) AND ?2"""


class RerunTable:
    def __init__(self, store: Store) -> None:
        store.declare(_SCHEMA)
        self._store = store
        self._is_used = bool(store.read("SELECT 1 FROM reruns").fetchone())

    def add(self, old: range, new_first: int) -> None:
        rows = [(old[0], old[-1], new_first - old[0])]
        for first, last, distance in self._overlapping(old):
            self._store.write("DELETE FROM reruns WHERE first = ?", (first,))
            rows += [(first, old[0] - 1, distance), (old[-1] + 1, last, distance)]
        self._store.write_many(
            "INSERT INTO reruns VALUES (?, ?, ?)", [row for row in rows if row[0] <= row[1]]
        )
        self._is_used = True

    def forget(self, ids: range) -> None:
        """A whole submission has been purged."""
        if self._is_used:
            self._store.write("DELETE FROM reruns WHERE first BETWEEN ? AND ?", (ids[0], ids[-1]))

    def of(self, job_id: int) -> int | None:
        return next(
            (job_id + distance for *_, distance in self._overlapping(range(job_id, job_id + 1))), None
        )

    def without_repeated(self, ids: IdSet) -> IdSet:
        return ids - IdSet(span for span, _ in self._repeated(ids))

    def latest(self, ids: IdSet) -> IdSet:
        """Each of these jobs, or in its place the last of its reruns."""
        found = IdSet()
        while repeated := list(self._repeated(ids)):
            found |= ids - IdSet(span for span, _ in repeated)
            ids = IdSet(range(span.start + distance, span.stop + distance) for span, distance in repeated)
        return found | ids

    def _repeated(self, ids: IdSet) -> Iterator[tuple[range, int]]:
        for span in ids.ranges:
            for first, last, distance in self._overlapping(span):
                yield range(max(first, span.start), min(last + 1, span.stop)), distance

    def _overlapping(self, span: range) -> list[tuple[int, int, int]]:
        return self._store.read(_OVERLAPPING, (span[0], span[-1])).fetchall() if self._is_used else []

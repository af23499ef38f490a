"""Jobs in the store: a row each, a spec for each submission, and each distinct environment once.

Only active jobs stay in memory; any other is read when it is asked for. A job that has only ever waited has
no `own`, and an attempt gets a row only when another follows it. Its `overrides` are the fields that
differ from the spec, and the other columns repeat what queries select by.
"""

import errno
import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from math import isqrt
from typing import Any, cast

from lwj import wire
from lwj.errors import LwjError
from lwj.idset import LARGEST_ID
from lwj.job import outcome, states
from lwj.limits import JOB_BYTES
from lwj.units import format_size
from lwj_broker.job import rows
from lwj_broker.job.model import STATES, Attempt, Fields, Job, Phase, Spec
from lwj_broker.job.rerun_table import RerunTable
from lwj_broker.storage.store import Store, to_blob, to_text

# A query finds these jobs through an index only if it spells the condition just so.
IS_OPEN = "ended IS NULL"
HAS_ENDED = "ended IS NOT NULL"
HAS_FAILED = f"outcome != '{outcome.SUCCEEDED}'"
_IS_SUBMITTED = f"{IS_OPEN} AND state = {states.NUMBERS[states.SUBMITTED]}"

_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS jobs (
        id INTEGER PRIMARY KEY, spec INTEGER NOT NULL, state INTEGER NOT NULL, name BLOB,
        array_index INTEGER, line BLOB, exit_code INTEGER, ended REAL, own BLOB, outcome TEXT,
        stop INTEGER, overrides BLOB)""",
    f"CREATE INDEX IF NOT EXISTS open_jobs ON jobs (id) WHERE {IS_OPEN}",
    f"CREATE INDEX IF NOT EXISTS ended_jobs ON jobs (ended) WHERE {HAS_ENDED}",
    """CREATE TABLE IF NOT EXISTS attempts (
        job INTEGER, number INTEGER, packed BLOB NOT NULL, PRIMARY KEY (job, number)) WITHOUT ROWID""",
    """CREATE TABLE IF NOT EXISTS specs (
        id INTEGER PRIMARY KEY, last INTEGER NOT NULL, token BLOB UNIQUE, environ BLOB,
        fields BLOB NOT NULL)""",
    "CREATE INDEX IF NOT EXISTS specs_by_environ ON specs (environ)",
    "CREATE TABLE IF NOT EXISTS environs (digest BLOB PRIMARY KEY, packed BLOB NOT NULL)",
    "CREATE TABLE IF NOT EXISTS last_job (id INTEGER NOT NULL)",
)
_INSERT = "INSERT INTO jobs (spec, state, name, id, array_index, line)"
_INSERT_ONE = f"{_INSERT} VALUES (?, ?, ?, ?, ?, ?)"
# Other clients wait for this. Joining a short count with itself is cheaper than a long one, and a row
# whose id is left to SQLite, which takes the highest plus one, is appended without a search.
_INSERT_RANGE = f"""WITH RECURSIVE counter (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM counter LIMIT ?7)
    {_INSERT} SELECT ?1, ?2, ?3, CASE high.n + low.n WHEN 0 THEN ?1 END, ?5 + (high.n * ?7 + low.n) * ?6, NULL
    FROM counter AS high CROSS JOIN counter AS low LIMIT ?4"""
# It leaves `ended` alone, so that SQLite need not touch the indexes.
_UPDATE = "UPDATE jobs SET state = ?, name = ?, own = ?, overrides = ? WHERE id = ?"
_UPDATE_ENDED = """UPDATE jobs SET state = ?, outcome = ?, exit_code = ?, ended = ?, stop = ?,
    name = ?, own = ?, overrides = ? WHERE id = ?"""
_ROW_BYTES = 40  # Of a job that waits, with its entry in the index.
_RESERVED = states.NUMBERS[states.RESERVED]
_COLUMNS = "id, spec, state, array_index, line, own, overrides"


class JobTable:
    def __init__(self, store: Store) -> None:
        store.declare(*_SCHEMA)
        self._store = store
        self.reruns = RerunTable(store)
        self.active: dict[int, Job] = {}  # Those that an executor has.
        self.unwritten: dict[int, Job] = {}  # A row is written once a round, however often its job changed.
        self.open_count: int = store.read(f"SELECT count(*) FROM jobs WHERE {IS_OPEN}").fetchone()[0]
        self.last_id: int = store.read("SELECT coalesce(max(id), 0) FROM last_job").fetchone()[0]
        self.spec = lru_cache(1024)(self._read_spec)
        self._environ = lru_cache(64)(self._read_environ)

    def active_attempts(self) -> set[tuple[int, int]]:
        return {(job.id, job.attempt.number) for job in self.active.values()}

    def add(
        self,
        fields: Fields,
        phase: Phase,
        indexes: Sequence[int] | None = None,
        lines: Sequence[str] | None = None,
        token: bytes | None = None,
    ) -> Spec:
        """Record one job, or one for each of `indexes`, which run `lines` if there are any.

        On a full disk this raises `LwjError`, and records nothing.
        """
        first = self.last_id + 1
        ids = range(first, first + (1 if indexes is None else len(indexes)))
        plain = wire.pack({key: value for key, value in fields.items() if key != "environ"})
        environ = wire.pack(fields["environ"]) if "environ" in fields else b""
        name = to_blob(fields["name"]) if fields.get("name") is not None else None
        check_size(len(plain) + len(environ) + max(map(len, lines or [""])))
        row_bytes = len(ids) * (_ROW_BYTES + len(name or b"")) + sum(map(len, lines or ()))
        self._store.require_room(len(plain) + len(environ) + row_bytes)
        digest = self._keep_environ(environ) if environ else None
        write = self._store.write
        write("INSERT INTO specs VALUES (?, ?, ?, ?, ?)", (first, ids[-1], token, digest, plain))
        common = (first, states.NUMBERS[STATES[phase]], name)
        if isinstance(indexes, range) and not lines:
            write(_INSERT_RANGE, (*common, len(ids), indexes.start, indexes.step, isqrt(len(ids)) + 1))
        else:
            own = ids, indexes or repeat(None), map(to_blob, lines) if lines else repeat(None)
            self._store.write_many(_INSERT_ONE, zip(*map(repeat, common), *own, strict=False))
        write("REPLACE INTO last_job (rowid, id) VALUES (1, ?)", (ids[-1],))
        self.last_id = ids[-1]
        self.open_count += len(ids)
        return self.spec(first)

    def amend(self, first: int, news: Fields) -> None:
        """Note what has become known of a whole submission, unless it has been purged."""
        row = self._store.read("SELECT fields FROM specs WHERE id = ?", (first,)).fetchone()
        if row:
            packed = wire.pack(wire.unpack(row[0]) | news)
            self._store.write("UPDATE specs SET fields = ? WHERE id = ?", (packed, first))
            # A job in memory may hold a copy that has left the cache since.
            held = {job.submission for job in (*self.active.values(), *self.unwritten.values())}
            for spec in (self.spec(first), *held):
                if spec.ids[0] == first:
                    cast("dict[str, Any]", spec.fields).update(news)

    def specs_with(self, key: str, ids: range) -> list[Spec]:
        """Of the submissions to which these jobs belong, those that have this field."""
        start = "(SELECT max(id) FROM specs WHERE id <= ?)"
        query = f"SELECT id FROM specs WHERE id BETWEEN coalesce({start}, 0) AND ? AND instr(fields, ?)"
        found = self._store.read(query, (ids[0], ids[-1], wire.pack(key))).fetchall()
        return [spec for (first,) in found if key in (spec := self.spec(first)).fields]

    def add_attempt(self, job_id: int, attempt: Attempt) -> None:
        row = job_id, attempt.number, rows.pack_attempt(attempt)
        self._store.write("INSERT INTO attempts VALUES (?, ?, ?)", row)

    def load_active(self) -> None:
        touched = self.select(f"WHERE {IS_OPEN} AND own IS NOT NULL ORDER BY id")
        self.active.update({job.id: job for job in touched if job.is_active})

    def queued(self) -> list[tuple[Sequence[int], Spec]]:
        """The queued jobs, with those together that have the same spec."""
        touched = self.select(f"WHERE {_IS_SUBMITTED} AND own IS NOT NULL ORDER BY id")
        found: list[tuple[Sequence[int], Spec]] = [
            ([job.id], job.spec) for job in touched if not job.is_active
        ]
        untouched = f"FROM jobs WHERE {_IS_SUBMITTED} AND own IS NULL"
        spans = self.query(f"SELECT spec, min(id), max(id), count(*) {untouched} GROUP BY spec").fetchall()
        for spec, first, last, count in spans:
            ids: Sequence[int] = range(first, last + 1)
            if len(ids) != count:
                members = self.query(
                    f"SELECT id {untouched} AND id BETWEEN ? AND ? ORDER BY id", (first, last)
                )
                ids = [job_id for (job_id,) in members]
            found.append((ids, self.spec(spec)))
        return found

    def submitted_with(self, token: bytes) -> Spec | None:
        row = self._store.read("SELECT id FROM specs WHERE token = ?", (token,)).fetchone()
        return self.spec(row[0]) if row else None

    def find(self, job_id: int) -> Job | None:
        job = self.active.get(job_id) or self.unwritten.get(job_id)
        if job or not 0 < job_id <= LARGEST_ID:
            return job
        row = self._store.read(f"SELECT {_COLUMNS} FROM jobs WHERE id = ?", (job_id,)).fetchone()
        return self._job(*row) if row else None

    def get(self, job_id: int) -> Job:
        job = self.find(job_id)
        if job is None:
            raise LwjError(f"there is no job {job_id}; lwj jobs lists them", errno.ENOENT)
        return job

    def get_queued(self, ids: range) -> list[Job]:
        found = self._store.read(f"SELECT {_COLUMNS} FROM jobs WHERE id BETWEEN ? AND ?", (ids[0], ids[-1]))
        return [self.unwritten.get(row[0]) or self._job(*row) for row in found.fetchall()]

    def select(self, clauses: str, values: Sequence[Any] = ()) -> Iterator[Job]:
        """The jobs that `SELECT ... FROM jobs <clauses>` finds."""
        for row in self.query(f"SELECT {_COLUMNS} FROM jobs {clauses}", values):
            yield self.active.get(row[0]) or self._job(*row)

    def query(self, sql: str, values: Sequence[Any] = ()) -> sqlite3.Cursor:
        """Read the tables directly, with every change so far in them."""
        self.flush()
        return self._store.read(sql, values)

    def flush(self) -> None:
        if not self.unwritten:
            return
        unended: list[tuple[Any, ...]] = []
        ended: list[tuple[Any, ...]] = []
        for job in self.unwritten.values():
            attempt, name = job.attempt, job.spec.name
            overrides = wire.pack(job.overrides) if job.overrides else None
            rest = None if name is None else to_blob(name), rows.pack_job(job), overrides, job.id
            if job.phase is Phase.DONE and (result := attempt.result):
                # Queries ask whether a user has stopped the job. Where lwj decides to, it gives a reason.
                stop = None if attempt.stop_reason else attempt.stop
                state = states.NUMBERS[result.state]
                ended.append((state, result.outcome, result.exit_code, attempt.end_time, stop, *rest))
            else:
                unended.append((states.NUMBERS[STATES[job.phase]], *rest))
        self._store.write_many(_UPDATE, unended)
        self._store.write_many(_UPDATE_ENDED, ended)
        self.unwritten.clear()

    def remove(self, job: Job) -> None:
        """Delete a job, and with the last of their users its spec and environment."""
        self.unwritten.pop(job.id, None)
        write = self._store.write
        write("DELETE FROM jobs WHERE id = ?", (job.id,))
        if job.past_attempts:
            write("DELETE FROM attempts WHERE job = ?", (job.id,))
        first, last = job.submission.ids[0], job.submission.ids[-1]
        if not self._store.read("SELECT 1 FROM jobs WHERE id BETWEEN ? AND ?", (first, last)).fetchone():
            (digest,) = self._store.read("SELECT environ FROM specs WHERE id = ?", (first,)).fetchone()
            write("DELETE FROM specs WHERE id = ?", (first,))
            self.reruns.forget(job.submission.ids)
            unused = "NOT EXISTS (SELECT 1 FROM specs WHERE environ = digest)"
            write(f"DELETE FROM environs WHERE digest = ? AND {unused}", (digest,))

    def hold_all(self) -> int:
        """Hold every job that has not ended, in a store that no broker serves. Returns how many wait."""
        specs = f"SELECT id, fields FROM specs WHERE id IN (SELECT spec FROM jobs WHERE {IS_OPEN})"
        held = [(wire.pack(wire.unpack(old) | {"hold": True}), spec) for spec, old in self.query(specs)]
        self._store.write_many("UPDATE specs SET fields = ? WHERE id = ?", held)
        for job in list(self.select(f"WHERE {IS_OPEN} AND own IS NOT NULL")):
            job.overrides = {**job.overrides, "hold": True}
            self.unwritten[job.id] = job
        return int(self.query(f"SELECT count(*) FROM jobs WHERE {_IS_SUBMITTED}").fetchone()[0])

    def _job(
        self,
        job_id: int,
        first: int,
        state: int,
        index: int | None,
        line: bytes | None,
        own: bytes | None,
        overrides: bytes | None,
    ) -> Job:
        spec, phase = self.spec(first), Phase.RESERVED if state == _RESERVED else Phase.QUEUED
        job = Job(job_id, spec, spec, phase, Attempt(), index, None if line is None else to_text(line))
        if own:
            rows.unpack_into(job, own, overrides)
            if job.phase is Phase.DONE:
                job.rerun_as = self.reruns.of(job_id)
            if job.attempt.number > 1:
                past = self._store.read(
                    "SELECT packed FROM attempts WHERE job = ? ORDER BY number", (job_id,)
                )
                job.past_attempts = tuple(rows.unpack_attempt(packed) for (packed,) in past)
        return job

    def _read_spec(self, first: int) -> Spec:
        query = "SELECT last, token, environ, fields FROM specs WHERE id = ?"
        last, token, digest, packed = self._store.read(query, (first,)).fetchone()
        fields = wire.unpack(packed)
        if digest:
            fields["environ"] = self._environ(digest)
        return Spec.parse(range(first, last + 1), fields, token)

    def _read_environ(self, digest: bytes) -> Any:
        (packed,) = self._store.read("SELECT packed FROM environs WHERE digest = ?", (digest,)).fetchone()
        return wire.unpack(packed)

    def _keep_environ(self, packed: bytes) -> bytes:
        digest = hashlib.blake2b(packed, digest_size=16).digest()
        self._store.write("INSERT OR IGNORE INTO environs VALUES (?, ?)", (digest, packed))
        return digest


def check_size(size: int) -> None:
    if size > JOB_BYTES:
        cause = f"the job's command and environment pass the limit of {format_size(JOB_BYTES)}"
        raise LwjError(f"{cause}; put its data in a file", errno.E2BIG)

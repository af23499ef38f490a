"""Jobs in the store: a row each, a spec for each submission, and each distinct environment once.

Only jobs in hand stay in memory; any other is read when it is asked for. The columns beside `own` repeat
the fields that queries select by.
"""

import errno
import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from math import isqrt
from typing import Any

from lwj import wire
from lwj.errors import LwjError
from lwj.idset import LARGEST_ID
from lwj.job import states
from lwj.limits import JOB_BYTES
from lwj.messages.launch import NodeAllocation
from lwj.units import format_size
from lwj_broker.job.job import Job, Spec
from lwj_broker.storage.store import Store, to_blob, to_text

# A query finds these jobs through an index only if it spells the condition just so.
IS_OPEN = "ended IS NULL"
HAS_ENDED = "ended IS NOT NULL"

_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS jobs (
        id INTEGER PRIMARY KEY, spec INTEGER NOT NULL, state INTEGER NOT NULL, name BLOB,
        array_index INTEGER, line BLOB, exit_code INTEGER, ended REAL, own BLOB)""",
    f"CREATE INDEX IF NOT EXISTS open_jobs ON jobs (id) WHERE {IS_OPEN}",
    f"CREATE INDEX IF NOT EXISTS ended_jobs ON jobs (ended) WHERE {HAS_ENDED}",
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
_ROW_BYTES = 40  # Of a job that waits, with its entry in the index.
_COLUMNS = "id, spec, state, array_index, line, own"


class JobTable:
    def __init__(self, store: Store) -> None:
        store.declare(*_SCHEMA)
        self._store = store
        self.dispatched: dict[int, Job] = {}
        self.external: dict[int, Job] = {}  # Those that an engine has.
        self._unwritten: dict[int, Job] = {}
        self.last_id: int = store.read("SELECT coalesce(max(id), 0) FROM last_job").fetchone()[0]
        self.spec = lru_cache(1024)(self._read_spec)
        self._environ = lru_cache(64)(self._read_environ)

    def add(
        self,
        fields: dict[str, Any],
        state: str,
        *,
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
        name = _name_column(fields.get("name"))
        check_size(len(plain) + len(environ) + max(map(len, lines or [""])))
        rows = len(ids) * (_ROW_BYTES + len(name or b"")) + sum(map(len, lines or ()))
        self._store.require_room(len(plain) + len(environ) + rows)
        digest = self._keep_environ(environ) if environ else None
        write = self._store.write
        write("INSERT INTO specs VALUES (?, ?, ?, ?, ?)", (first, ids[-1], token, digest, plain))
        common = (first, states.NUMBERS[state], name)
        if isinstance(indexes, range) and not lines:
            write(_INSERT_RANGE, (*common, len(ids), indexes.start, indexes.step, isqrt(len(ids)) + 1))
        else:
            own = ids, indexes or repeat(None), map(to_blob, lines) if lines else repeat(None)
            self._store.write_many(_INSERT_ONE, zip(*map(repeat, common), *own, strict=False))
        write("REPLACE INTO last_job (rowid, id) VALUES (1, ?)", (ids[-1],))
        self.last_id = ids[-1]
        return self.spec(first)

    def in_hand(self) -> dict[int, Job]:
        """The jobs that a shell or an engine has. All that have started are among them."""
        return self.dispatched | self.external

    def submitted_with(self, token: bytes) -> Spec | None:
        row = self._store.read("SELECT id FROM specs WHERE token = ?", (token,)).fetchone()
        return self.spec(row[0]) if row else None

    def find(self, job_id: int) -> Job | None:
        job = self.dispatched.get(job_id) or self._unwritten.get(job_id) or self.external.get(job_id)
        if job or not 0 < job_id <= LARGEST_ID:
            return job
        row = self._store.read(f"SELECT {_COLUMNS} FROM jobs WHERE id = ?", (job_id,)).fetchone()
        return self._job(*row) if row else None

    def get(self, job_id: int) -> Job:
        job = self.find(job_id)
        if job is None:
            raise LwjError(f"there is no job {job_id}; lwj jobs lists them", errno.ENOENT)
        return job

    def select(self, clauses: str, values: Sequence[Any] = ()) -> Iterator[Job]:
        """The jobs that `SELECT ... FROM jobs <clauses>` finds."""
        for row in self.query(f"SELECT {_COLUMNS} FROM jobs {clauses}", values):
            yield self.dispatched.get(row[0]) or self.external.get(row[0]) or self._job(*row)

    def query(self, sql: str, values: Sequence[Any] = ()) -> sqlite3.Cursor:
        """Read the tables directly, with every change so far in them."""
        self.flush()
        return self._store.read(sql, values)

    def save(self, job: Job) -> None:
        """Note a change. The row is written once a round, however often the job changed."""
        self._unwritten[job.id] = job

    def flush(self) -> None:
        if self._unwritten:
            self._store.write_many(
                "UPDATE jobs SET state = ?, name = ?, exit_code = ?, ended = ?, own = ? WHERE id = ?",
                map(_changes, self._unwritten.values()),
            )
            self._unwritten.clear()

    def remove(self, job: Job) -> None:
        """Delete a job, and with the last of their users its spec and environment."""
        self._unwritten.pop(job.id, None)
        write = self._store.write
        write("DELETE FROM jobs WHERE id = ?", (job.id,))
        first, last = job.spec.ids[0], job.spec.ids[-1]
        if not self._store.read("SELECT 1 FROM jobs WHERE id BETWEEN ? AND ?", (first, last)).fetchone():
            (digest,) = self._store.read("SELECT environ FROM specs WHERE id = ?", (first,)).fetchone()
            write("DELETE FROM specs WHERE id = ?", (first,))
            unused = "NOT EXISTS (SELECT 1 FROM specs WHERE environ = digest)"
            write(f"DELETE FROM environs WHERE digest = ? AND {unused}", (digest,))

    def hold_all(self) -> int:
        """Hold every job that has not ended, in a store that no broker serves. Returns how many wait."""
        specs = f"SELECT id, fields FROM specs WHERE id IN (SELECT spec FROM jobs WHERE {IS_OPEN})"
        rows = [(wire.pack(wire.unpack(old) | {"hold": True}), spec) for spec, old in self.query(specs)]
        self._store.write_many("UPDATE specs SET fields = ? WHERE id = ?", rows)
        for job in list(self.select(f"WHERE {IS_OPEN} AND own IS NOT NULL")):
            job.own["hold"] = True
            self.save(job)
        waiting = f"SELECT count(*) FROM jobs WHERE {IS_OPEN} AND state = ?"
        return int(self.query(waiting, (states.NUMBERS[states.SUBMITTED],)).fetchone()[0])

    def _job(
        self, job_id: int, spec: int, state: int, index: int | None, line: bytes | None, packed: bytes | None
    ) -> Job:
        own = wire.unpack(packed) if packed else {}
        if index is not None:
            own.setdefault("array-index", index)
        if line is not None:
            own.setdefault("cmdline", ["sh", "-c", to_text(line)])
        if "seats" in own:
            own["seats"] = tuple(map(NodeAllocation._make, wire.unpack(wire.pack(own["seats"]), lists=False)))
        return Job(job_id, states.NAMES[state], self.spec(spec), own)

    def _read_spec(self, first: int) -> Spec:
        query = "SELECT last, environ, fields FROM specs WHERE id = ?"
        last, digest, packed = self._store.read(query, (first,)).fetchone()
        fields = wire.unpack(packed)
        if digest:
            fields["environ"] = self._environ(digest)
        return Spec(range(first, last + 1), fields)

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


def _name_column(name: str | None) -> bytes | None:
    return None if name is None else to_blob(name)


def _changes(job: Job) -> tuple[Any, ...]:
    own = job.own
    ended = own[f"{job.state}-time"] if job.has_ended else None
    name = _name_column(job.get("name"))
    return states.NUMBERS[job.state], name, own.get("exit_code"), ended, wire.pack(own), job.id

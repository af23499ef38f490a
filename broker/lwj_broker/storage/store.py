"""The one durable store: a SQLite file with one writer, whose open transaction each round commits.

The services' memory cannot roll back, so a write never raises. Whatever would make the store grow calls
`require_room` first, and other writes use reserved space. If the disk still refuses a commit, the
transaction is replayed in memory, where reads see it, and is retried until it is saved.
"""

import errno
import math
import os
import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from lwj.errors import LwjError, quoted
from lwj.units import format_size
from lwj_broker.storage import disk, store_file
from lwj_broker.storage.store_file import PAGE_BYTES

LOOK_SECONDS = 0.5
_PAGES_BEFORE_SPILL = 2000  # A smaller transaction touches the disk only at its commit.
_PAGES_BEFORE_BALLAST = 256
_PAGES_PER_SHRINK = 1024
_DISK_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


class Store:
    """Reads see this round's writes. Users' text goes in as bytes, for it need not be UTF-8."""

    def __init__(self, state_dir: str) -> None:
        self.path = store_file.path_in(state_dir)
        self._db = store_file.open_or_create(state_dir)
        self._transaction: list[tuple[str, Sequence[Sequence[Any]]]] = []
        self._statements_seen = 0  # Of those, how many earlier rounds have failed to commit.
        self._next_look = 0.0
        self._reserve = 0
        self._freezes = 0
        self._folded_at = -1
        self.failure: LwjError | None = None  # Why writes are in memory only.
        self.shortage: LwjError | None = None  # Why nothing may be added: the failure, or a full disk.
        self._db.execute(f"PRAGMA cache_spill = {_PAGES_BEFORE_SPILL}")
        self._look()

    def declare(self, *statements: str) -> None:
        """Make a service's tables and indexes; each statement says `IF NOT EXISTS`."""
        for statement in statements:
            self.write(statement)

    def has_table(self, name: str) -> bool:
        return bool(self.read("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchone())

    def read(self, sql: str, values: Sequence[Any] = ()) -> sqlite3.Cursor:
        return self._db.execute(sql, values)

    def write(self, sql: str, values: Sequence[Any] = ()) -> sqlite3.Cursor:
        """The write is durable after the next round, which any reply or order brings about."""
        return self._apply(sql, (values,))

    def write_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        if kept := list(rows):
            self._apply(sql, kept)

    @property
    def has_writes(self) -> bool:
        """Whether the next commit will cost an fsync."""
        return self._db.in_transaction

    def require_room(self, size: int = 0) -> None:
        """Refuse, before anything is changed, what would add about `size` bytes."""
        self.require_writable()
        is_large = size > disk.MARGIN
        if self.shortage or time.monotonic() >= self._next_look or self._lack(0, thorough=False):
            self._look()
        # It is written twice: to the log, and then to the file.
        if refusal := self.shortage or (self._lack(2 * size, thorough=True) if is_large else None):
            raise LwjError(str(refusal), refusal.errno)

    def require_writable(self) -> None:
        """Refuse a change that not even the reserve could take."""
        if refusal := self.failure or (self.shortage if self._reserve < disk.MARGIN else None):
            raise LwjError(str(refusal), refusal.errno)

    def commit(self) -> bool:
        """False if something was written since the last call and is not durable. See `failure`."""
        is_due = (self._transaction or self.shortage) and time.monotonic() >= self._next_look
        if self._transaction and (is_due or not self.failure):
            self._save()
        if self.failure:
            seen, self._statements_seen = self._statements_seen, len(self._transaction)
            return seen == self._statements_seen
        if is_due:
            self._look()
        return True

    def explain(self, error: BaseException) -> LwjError | None:
        """What to tell the user of an exception that came from here. After damage, nothing is written."""
        if store_file.is_damage(error):
            self.failure = self.shortage = store_file.damaged(self.path, str(error))
            self._next_look = math.inf
            store_file.leave_open(self._db)
            return self.failure
        if store_file.primary_code(error) in _DISK_CODES:
            return LwjError(f"cannot read the store {quoted(self.path)} ({error}); check its disk", errno.EIO)
        return None

    def shrink(self) -> bool:
        """Give some unused pages back to the disk, right after a commit. False when no more can go."""
        if self._transaction or self.failure:
            return False
        try:
            self._db.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_SHRINK})")
        except sqlite3.OperationalError:
            return False
        self._checkpoint()
        return bool(self.read("PRAGMA freelist_count").fetchone()[0])

    def freeze(self) -> list[str]:
        """Return the files that hold all commits so far. Until `thaw`, at most the log grows at its end."""
        if self._checkpoint():
            self._folded_at = self._db.total_changes
        # A log that has been folded in starts over at the next commit, so it must not be copied.
        is_whole = self._folded_at == self._db.total_changes
        self._freezes += 1
        self._tune_log()
        return [self.path] if is_whole else [self.path, store_file.log_of(self.path)]

    def thaw(self) -> None:
        self._freezes -= 1
        self._tune_log()

    def close(self) -> None:
        if self.failure:
            store_file.leave_open(self._db)
        else:
            self._db.close()
            disk.drop_ballast(self.path)

    def _apply(self, sql: str, rows: Sequence[Sequence[Any]]) -> sqlite3.Cursor:
        try:
            cursor = self._execute(sql, rows)
        except sqlite3.OperationalError as error:
            self._fall_back(error)
            cursor = self._execute(sql, rows)
        self._transaction.append((sql, rows))
        return cursor

    def _execute(self, sql: str, rows: Sequence[Sequence[Any]]) -> sqlite3.Cursor:
        if not self._db.in_transaction:
            self._db.execute("BEGIN")
        return self._db.execute(sql, rows[0]) if len(rows) == 1 else self._db.executemany(sql, rows)

    def _save(self) -> None:
        try:
            self._db.commit()
        except sqlite3.OperationalError as error:
            self._fall_back(error)
            return
        self._transaction.clear()
        if self.failure:
            self.failure, self._statements_seen = None, 0
            self._db.execute(f"PRAGMA cache_spill = {_PAGES_BEFORE_SPILL}")

    def _fall_back(self, error: sqlite3.OperationalError) -> None:
        """SQLite has undone some or all of the transaction, so make it again, away from the disk."""
        if store_file.primary_code(error) not in _DISK_CODES:
            raise error
        began = time.monotonic()
        self._db.rollback()
        self._db.execute("PRAGMA cache_spill = OFF")
        for sql, rows in self._transaction:
            self._execute(sql, rows)
        self.failure = self.shortage = self._lack(0, thorough=True) or self._refusal(str(error), errno.EIO)
        self._next_look = time.monotonic() + max(LOOK_SECONDS, 5 * (time.monotonic() - began))

    def _look(self) -> None:
        self._next_look = time.monotonic() + LOOK_SECONDS
        self.shortage = self._lack(0, thorough=True)
        if self.shortage and not self._db.in_transaction and disk.drop_ballast(self.path):
            # Until it is folded in, the log cannot start over, and a long purge would outgrow the reserve.
            self._checkpoint()
        elif not self.shortage and self.read("PRAGMA page_count").fetchone()[0] > _PAGES_BEFORE_BALLAST:
            disk.keep_ballast(self.path)
        if self._reserve < disk.RESERVE:
            self._reserve = disk.reserve(self.path)
            self._tune_log()

    def _lack(self, size: int, *, thorough: bool) -> LwjError | None:
        if error := disk.shortage(self.path, size, thorough=thorough):
            amount = f" for {format_size(size)}" if size else ""
            return self._refusal(f"{error.strerror}{amount}", error.errno or errno.EIO)
        return None

    def _refusal(self, cause: str, number: int) -> LwjError:
        where = f"cannot write to {quoted(os.path.dirname(self.path))}: {cause}"
        if number == errno.ENOENT:
            return LwjError(f"{where}; put it back, or use lwj stop --force and start afresh", number)
        return LwjError(f"{where}; free some room there, perhaps with lwj purge", number)

    def _tune_log(self) -> None:
        """The log starts over when a quarter of the reserve is used, and shrinks no further than to it."""
        reserve = min(max(self._reserve, disk.MARGIN), disk.RESERVE)
        self._db.execute(f"PRAGMA wal_autocheckpoint = {0 if self._freezes else reserve // 4 // PAGE_BYTES}")
        self._db.execute(f"PRAGMA journal_size_limit = {reserve}")

    def _checkpoint(self) -> bool:
        """Fold the log into the file, and tell whether that could be done."""
        if not self._freezes:
            with suppress(sqlite3.OperationalError):
                is_blocked, frames, folded = self._db.execute("PRAGMA wal_checkpoint").fetchone()
                return not is_blocked and frames == folded
        return False


def to_blob(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def to_text(blob: bytes) -> str:
    return blob.decode(errors="surrogateescape")

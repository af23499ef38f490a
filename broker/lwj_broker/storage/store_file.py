"""The store's file: making one, and opening one only if it is sound and of a format that we know."""

import errno
import fcntl
import os
import sqlite3
import struct
import time
from contextlib import closing, suppress
from pathlib import Path

from lwj.errors import LwjError, quoted
from lwj.output import spool
from lwj_broker.storage.ownership import NO_LOCKS

FORMAT = 2
FILE_NAME = "store.sqlite"
PAGE_BYTES = 4096

_OLDEST_SQLITE = (3, 24)  # For ON CONFLICT DO UPDATE.
_APPLICATION_ID = int.from_bytes(b"lwj.")
_HEADER = struct.Struct(">16s44xI4xI")  # SQLite's mark, the user version and the application id.
_SQLITE_MARK = b"SQLite format 3\0"
_CHECKED_UP_TO = 8 << 20  # Reading all of a larger store would slow every start.
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

# Closing a connection folds its log into the file, so one to a store that we refuse is never closed.
_left_open: list[sqlite3.Connection] = []


def path_in(state_dir: str) -> str:
    return os.path.join(state_dir, FILE_NAME)


def log_of(path: str) -> str:
    """SQLite's write-ahead log, which holds the latest commits."""
    return f"{path}-wal"


def open_or_create(state_dir: str) -> sqlite3.Connection:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        cause = f"this Python has SQLite {sqlite3.sqlite_version}, and lwj needs 3.24 or later"
        raise LwjError(f"{cause}; install lwj in a Python from conda or uv, which bring their own")
    path = path_in(state_dir)
    try:
        if not os.path.lexists(path):
            set_leftovers_aside(state_dir)
            _create(path)
        return _open(path)
    except (sqlite3.Error, OSError) as error:
        if is_damage(error):
            raise damaged(path, str(error)) from None
        cause = f"cannot open the store {quoted(path)}: {getattr(error, 'strerror', None) or error}"
        remedy = "check its disk for room, or name another folder with --state-dir or LWJ_STATE_DIR"
        raise LwjError(f"{cause}; {remedy}", errno.EIO) from None


def is_damage(error: BaseException) -> bool:
    return primary_code(error) in _DAMAGE_CODES


def primary_code(error: BaseException) -> int:
    code: int = getattr(error, "sqlite_errorcode", 0)
    return code & 0xFF


def damaged(path: str, how: str) -> LwjError:
    remedy = "move its folder aside, then start afresh or use lwj restore"
    return LwjError(f"the store {quoted(path)} is damaged ({how}), and left as it is; {remedy}", errno.EIO)


def leave_open(db: sqlite3.Connection) -> None:
    _left_open.append(db)


def sync(path: str) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def _connect(path: str) -> sqlite3.Connection:
    if _can_lock(path):
        db = sqlite3.connect(os.fsencode(path), isolation_level=None)
    else:  # The lease on the folder keeps other brokers out.
        db = sqlite3.connect(
            f"{Path(path).absolute().as_uri()}?vfs=unix-none", isolation_level=None, uri=True
        )
    # Under an exclusive lock the log needs no shared memory, which network file systems lack.
    db.execute("PRAGMA locking_mode = EXCLUSIVE")
    return db


def _can_lock(path: str) -> bool:
    with open(path, "rb") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return error.errno not in NO_LOCKS
    return True


def _create(path: str) -> None:
    """The name appears only with a whole header, so a file without one is never ours to overwrite."""
    draft = f"{path}.new"
    os.close(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))
    try:
        with closing(_connect(draft)) as db:
            db.executescript(f"""
                PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF;
                PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL;
                PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT};
                PRAGMA journal_mode = WAL""")
        sync(draft)
        os.rename(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def set_leftovers_aside(state_dir: str) -> None:
    """A new store counts from job 1, and must not take up the log or the output of one that was removed."""
    for path in (log_of(path_in(state_dir)), spool.folder_in(state_dir)):
        if os.path.isfile(path) or (os.path.isdir(path) and os.listdir(path)):
            os.rename(path, f"{path}.before-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")


def _open(path: str) -> sqlite3.Connection:
    _check_header(path)
    db = _connect(path)
    try:
        (found_format,) = db.execute("PRAGMA user_version").fetchone()  # The log may hold a newer one.
        _check_format(path, found_format)
        if os.path.getsize(path) <= _CHECKED_UP_TO:
            (result,) = db.execute("PRAGMA quick_check(1)").fetchone()
            if result != "ok":
                raise damaged(path, result.splitlines()[-1])
    except (LwjError, sqlite3.Error):
        leave_open(db)
        raise
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY")
    if found_format < FORMAT:
        from lwj_broker.storage.migrations import migrate

        migrate(db, found_format, FORMAT)
    return db


def _check_header(path: str) -> None:
    """Look before SQLite does, which takes an empty file for a new database."""
    with open(path, "rb") as file:
        header, owner = file.read(_HEADER.size), os.fstat(file.fileno()).st_uid
    if owner != os.geteuid():  # Its jobs would run as us.
        raise LwjError(f"refusing {quoted(path)}, which belongs to uid {owner}; use a folder of your own")
    if len(header) < _HEADER.size or not header.startswith(_SQLITE_MARK):
        raise damaged(path, "it has no SQLite header" if header else "it is empty")
    _, found_format, application = _HEADER.unpack_from(header)
    if application != _APPLICATION_ID:
        cause = f"{quoted(path)} is another program's database, and left as it is"
        raise LwjError(f"{cause}; name another folder with --state-dir or LWJ_STATE_DIR", errno.EEXIST)
    _check_format(path, found_format)


def _check_format(path: str, found: int) -> None:
    if found > FORMAT:
        cause = f"the store {quoted(path)} has format {found}, and this lwj reads up to {FORMAT}"
        raise LwjError(f"{cause}; upgrade lwj, or name another state folder", errno.EPROTO)

"""The keys that are stored as such: a row each, found by its directory's key and its own name."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from lwj_broker.kvs.keys import Directory, Entry, Path
from lwj_broker.storage.store import Store, to_blob, to_text

# Keys are blobs because they need not be UTF-8.
_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS kvs (
        directory BLOB NOT NULL, name BLOB NOT NULL, kind INTEGER NOT NULL, content BLOB NOT NULL,
        PRIMARY KEY (directory, name))""",
    "CREATE TABLE IF NOT EXISTS kvs_version (version INTEGER NOT NULL)",
)


class Kind(IntEnum):
    VALUE = 0
    LINK = 1
    DIRECTORY = 2


class StoredKeys:
    """Reads and writes rows by their exact path. It follows no link and makes no missing directory."""

    def __init__(self, store: Store) -> None:
        store.declare(*_SCHEMA)
        self._store = store

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Undo every write to the store if the block raises."""
        self._store.write("SAVEPOINT kvs")
        try:
            yield
        except BaseException:
            self._store.write("ROLLBACK TO kvs")
            raise
        finally:
            self._store.write("RELEASE kvs")

    def get(self, path: Path) -> "Entry | None":
        row = self._store.read(
            "SELECT kind, content FROM kvs WHERE directory = ? AND name = ?", _address(path)
        ).fetchone()
        return _entry(*row) if row else None

    def children(self, path: Path, values: bool = True) -> Directory:
        rows = self._store.read(
            "SELECT name, kind, CASE WHEN ? OR kind != ? THEN content ELSE x'' END"
            " FROM kvs WHERE directory = ?",
            (values, Kind.VALUE, _prefix(path)),
        )
        return {to_text(name): _entry(kind, content) for name, kind, content in rows}

    def bytes_in(self, path: Path) -> int:
        """Of the values in a directory, which this does not read."""
        query = "SELECT total(length(content)) FROM kvs WHERE directory = ?"
        return int(self._store.read(query, (_prefix(path),)).fetchone()[0])

    def has_numbers(self, path: Path) -> bool:
        """Whether any name in a directory starts with a digit."""
        query = "SELECT 1 FROM kvs WHERE directory = ? AND name >= ? AND name < ?"
        return self._store.read(query, (_prefix(path), b"0", b":")).fetchone() is not None

    def set(self, path: Path, entry: Entry) -> None:
        """Write one row. A directory's children are neither written nor removed."""
        if isinstance(entry, bytes):
            row = Kind.VALUE, entry
        elif isinstance(entry, str):
            row = Kind.LINK, to_blob(entry)
        else:
            row = Kind.DIRECTORY, b""
        self._store.write("INSERT OR REPLACE INTO kvs VALUES (?, ?, ?, ?)", (*_address(path), *row))

    def remove(self, path: Path) -> None:
        """Remove a row and all below it."""
        below = _prefix(path)
        self._store.write("DELETE FROM kvs WHERE directory = ? AND name = ?", _address(path))
        # "/" is the byte after ".", so this range is every directory that starts with the prefix.
        self._store.write(
            "DELETE FROM kvs WHERE directory >= ? AND directory < ?", (below, below[:-1] + b"/")
        )

    def version(self) -> int:
        return int(self._store.read("SELECT coalesce(max(version), 0) FROM kvs_version").fetchone()[0])

    def raise_version(self) -> int:
        version = self.version() + 1
        self._store.write("INSERT OR REPLACE INTO kvs_version (rowid, version) VALUES (1, ?)", (version,))
        return version


def _prefix(path: Path) -> bytes:
    return to_blob("".join(f"{name}." for name in path))


def _address(path: Path) -> tuple[bytes, bytes]:
    return _prefix(path[:-1]), to_blob(path[-1])


def _entry(kind: int, content: bytes) -> Entry:
    if kind == Kind.VALUE:
        return content
    return to_text(content) if kind == Kind.LINK else {}

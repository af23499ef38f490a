"""Writing the KVS: the operations of one commit."""

from collections.abc import Callable
from errno import EFBIG, EISDIR, ELOOP, ENOTDIR, ENOTEMPTY
from types import NoneType
from typing import Any

from lwj import limits
from lwj.errors import LwjError, quoted
from lwj.units import format_size
from lwj_broker.kvs.keys import Entry, Path, check_path, is_within, parse_key, refusal
from lwj_broker.kvs.keyspace import Keyspace, Location, missing
from lwj_broker.kvs.mount import MountEdits


class Transaction:
    """Changes stored keys at once, so the caller rolls back if it raises. Others go into `mount`."""

    def __init__(self, keys: Keyspace, mount: MountEdits) -> None:
        self._keys = keys
        self._stored = keys.stored
        self._mount = mount
        self.changed: list[Path] = []
        self.rewritten: list[Path] = []  # Written with the value that was already there.

    def apply(self, op: object) -> None:
        match op:
            case [str(name), str(key), argument] if name in _OPERATIONS:
                method, argument_type = _OPERATIONS[name]
                if isinstance(argument, argument_type):
                    method(self, key, argument)
                    return
        raise LwjError(f"{quoted(op)} is no [OPERATION, KEY, ARGUMENT] of {', '.join(_OPERATIONS)}")

    def put(self, key: str, entry: Entry) -> None:
        path = self._target(key).path
        if key.endswith(".") and not isinstance(entry, dict):
            raise refusal(key, EISDIR)
        self._write(path, entry)

    def append(self, key: str, value: bytes) -> None:
        present = self._target(key).entry
        if isinstance(present, dict):
            raise refusal(key, EISDIR)
        if isinstance(present, str):
            raise LwjError(f"{key}: Invalid argument: it is a link; append to {quoted(present)}")
        self.put(key, (present or b"") + value)

    def link(self, key: str, target: str) -> None:
        parse_key(target)
        self.put(key, target)

    def mkdir(self, key: str, _: None) -> None:
        self.put(key, {})

    def unlink(self, key: str, _: None) -> None:
        if (location := self._target(key)).entry is not None:
            self._remove(location.path)

    def remove(self, key: str, _: None) -> None:
        if (location := self._target(key)).entry is None:
            raise missing(key, location)
        self._remove(location.path)

    def require_empty(self, key: str, _: None) -> None:
        location = self._target(key)
        if location.entry == {} and self._keys.expand(location.path, {}, deep=False, values=False):
            raise refusal(key, ENOTEMPTY)

    def copy(self, key: str, source: str) -> None:
        self.put(key, self._keys.lookup(source, follow=False, deep=True))

    def move(self, key: str, source: str) -> None:
        origin, destination = self._target(source), self._target(key).path
        if origin.entry is None:
            raise missing(source, origin)
        if destination != origin.path and is_within(destination, origin.path):
            raise LwjError(f"cannot move {quoted(source)} into itself; choose another destination")
        if key.endswith(".") and not isinstance(origin.entry, dict):
            raise refusal(key, ENOTDIR)
        entry = self._keys.expand(origin.path, origin.entry, deep=True)
        self._remove(origin.path)
        self._write(destination, entry)

    def _target(self, key: str) -> Location:
        location = self._keys.locate(key, follow=False)
        if location.entry is None and location.absence == ELOOP:
            raise missing(key, location)
        if not location.path:
            raise LwjError("the root cannot be replaced or removed; name a key in it")
        return location

    def _write(self, path: Path, entry: Entry) -> None:
        if self._mount.write(path, entry):
            return
        present = self._stored.get(path)
        if present == entry and not isinstance(entry, dict):
            self.rewritten.append(path)
            return
        if isinstance(present, dict):
            self._stored.remove(path)
        elif present is None:
            self._make_parents(path)
        self._store(path, entry)
        self.changed.append(path)

    def _make_parents(self, path: Path) -> None:
        while (path := path[:-1]) and not isinstance(present := self._stored.get(path), dict):
            self._stored.set(path, {})
            if present is not None:
                self.changed.append(path)

    def _store(self, path: Path, entry: Entry) -> None:
        check_path(path)
        if isinstance(entry, bytes) and len(entry) > limits.VALUE_BYTES:
            limit = format_size(limits.VALUE_BYTES)
            raise LwjError(f"{'.'.join(path)}: the value passes the limit of {limit}; use a file", EFBIG)
        self._stored.set(path, entry)
        if isinstance(entry, dict):
            for name, child in entry.items():
                self._store((*path, name), child)

    def _remove(self, path: Path) -> None:
        self._mount.remove(path)
        self._stored.remove(path)
        self.changed.append(path)


def bytes_added(ops: list[Any]) -> int | None:
    """About how much these operations write; None if they only remove. They may be malformed."""
    size = None
    for op in ops:
        match op:
            case [str(name), str(key), argument] if name not in _REMOVALS:
                size = (size or 0) + 2 * len(key) + (len(argument) if isinstance(argument, bytes) else 0)
    return size


_REMOVALS = ("unlink", "remove", "require-empty")
# Each operation with the type of its argument.
_OPERATIONS: dict[str, tuple[Callable[[Transaction, str, Any], None], type]] = {
    "put": (Transaction.put, bytes),
    "append": (Transaction.append, bytes),
    "link": (Transaction.link, str),
    "mkdir": (Transaction.mkdir, NoneType),
    "unlink": (Transaction.unlink, NoneType),
    "remove": (Transaction.remove, NoneType),
    "require-empty": (Transaction.require_empty, NoneType),
    "copy": (Transaction.copy, str),
    "move": (Transaction.move, str),
}

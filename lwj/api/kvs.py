"""The KVS as a mapping."""

import errno
import json
from collections.abc import Iterator, MutableMapping
from typing import Any

from lwj.api.connections import borrowed
from lwj.errors import LwjError


class Directory(MutableMapping[str, Any]):
    """A directory of the KVS. Keys may be dotted paths, and iterating gives the names directly in it.

    Values are stored as JSON, and `bytes` as they are; a value that is no JSON reads as `bytes`. A
    directory reads as another mapping. Each write is durable when it returns.
    """

    def __init__(self, path: str = ".") -> None:
        self._path = path

    def __repr__(self) -> str:
        return f"<KVS directory {self._path!r}>"

    def __getitem__(self, key: str) -> Any:
        entry = self._ask(key, "kvs.lookup", {"key": self._full(key), "values": False})["entry"]
        if isinstance(entry, dict):
            return Directory(self._full(key))
        try:
            return json.loads(entry.decode(errors="surrogateescape"))
        except (ValueError, RecursionError):
            return entry

    def __setitem__(self, key: str, value: Any) -> None:
        packed = value if isinstance(value, bytes) else json.dumps(value).encode()
        self._ask(key, "kvs.commit", {"ops": [("put", self._full(key), packed)]})

    def __delitem__(self, key: str) -> None:
        """A directory goes with all that is in it."""
        self._ask(key, "kvs.commit", {"ops": [("remove", self._full(key), None)]})

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._names()))

    def __len__(self) -> int:
        return len(self._names())

    def _names(self) -> list[str]:
        return list(self._ask(self._path, "kvs.lookup", {"key": self._path, "values": False})["entry"])

    def _full(self, key: object) -> str:
        if not isinstance(key, str):
            raise KeyError(key)
        return key if self._path == "." else f"{self._path}.{key}"

    def _ask(self, key: str, topic: str, body: dict[str, Any]) -> Any:
        with borrowed() as client:
            try:
                return client.call(topic, body, repeatable=True)
            except LwjError as error:
                if error.errno in (errno.ENOENT, errno.ENOTDIR):
                    raise KeyError(key) from None
                raise


kvs = Directory()

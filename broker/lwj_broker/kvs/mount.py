"""What the KVS needs of keys that it does not store, such as the jobs' records under `lwj`."""

from typing import Protocol

from lwj_broker.kvs.keys import Directory, Entry, Path


class Mount(Protocol):
    """Its keys lie over the stored ones."""

    def get(self, path: Path) -> "Entry | None": ...

    def children(self, path: Path) -> Directory: ...


class MountEdits(Protocol):
    """One commit's changes to a mount. They cannot be rolled back, so all are checked before any is made."""

    def write(self, path: Path, entry: Entry) -> bool:
        """Take the write, refuse it, or return False to leave it to the stored keys."""

    def remove(self, path: Path) -> None: ...

    def check(self) -> None: ...

    def apply(self) -> None: ...

"""Reading the KVS: the mount laid over the stored keys, with links followed."""

from errno import EFBIG, ELOOP, ENOENT, ENOTDIR
from typing import NamedTuple

from lwj import limits
from lwj.errors import LwjError
from lwj.units import format_size
from lwj_broker.kvs.keys import Directory, Entry, Path, parse_key, refusal
from lwj_broker.kvs.mount import Mount
from lwj_broker.kvs.stored import StoredKeys


class Location(NamedTuple):
    """Where a key leads, whether or not anything is there."""

    path: Path  # With every link on the way replaced by its target.
    links: list[Path]
    entry: "Entry | None"
    absence: int = ENOENT  # Why there is no entry: ENOENT, ENOTDIR or ELOOP.


class Keyspace:
    def __init__(self, stored: StoredKeys, mount: Mount) -> None:
        self.stored = stored
        self._mount = mount

    def lookup(self, key: str, *, follow: bool = True, deep: bool = False, values: bool = True) -> Entry:
        """What stands at `key`. Without `values`, those inside a directory are left empty."""
        location = self.locate(key, follow=follow or key.endswith("."))
        if location.entry is None:
            raise missing(key, location)
        return self.expand(location.path, location.entry, deep=deep, values=values)

    def locate(self, key: str, *, follow: bool) -> Location:
        """Links inside the key are always followed; one at its end, only with `follow`."""
        ahead = list(reversed(parse_key(key)))
        path: Path = ()
        links: list[Path] = []
        entry: Entry | None = {}
        while ahead and isinstance(entry, dict):
            path = (*path, ahead.pop())
            entry = self.at(path)
            if isinstance(entry, str) and (ahead or follow):
                links.append(path)
                if len(links) > limits.LINK_CHAIN:
                    return Location(path, links, None, ELOOP)
                ahead.extend(reversed(parse_key(entry)))
                path, entry = (), {}
        path = (*path, *reversed(ahead))
        if entry is not None and not isinstance(entry, dict) and (ahead or key.endswith(".")):
            return Location(path, links, None, ENOTDIR)
        return Location(path, links, entry)

    def at(self, path: Path) -> "Entry | None":
        entry = self._mount.get(path)
        return self.stored.get(path) if entry is None else entry

    def expand(self, path: Path, entry: Entry, *, deep: bool, values: bool = True) -> Entry:
        """Fill in a directory's children, and with `deep` theirs too."""
        if not isinstance(entry, dict):
            return entry
        keys = size = 0

        def children_of(directory: Path) -> Directory:
            nonlocal keys, size
            if values and (size := size + self.stored.bytes_in(directory)) > limits.FRAME_BYTES:
                raise _too_much(path, format_size(limits.FRAME_BYTES))
            mounted = self._mount.children(directory)
            children = self.stored.children(directory, values) | mounted
            size += sum(len(child) for child in mounted.values() if isinstance(child, bytes))
            if deep and (keys := keys + len(children)) > limits.KEYS_AT_ONCE:
                raise _too_much(path, f"{limits.KEYS_AT_ONCE} keys")
            for name, child in children.items() if deep else ():
                if isinstance(child, dict):
                    children[name] = children_of((*directory, name))
            return children

        return children_of(path)


def _too_much(path: Path, limit: str) -> LwjError:
    cause = f"{'.'.join(path) or '.'}: it holds more than the {limit} that one request may take"
    return LwjError(f"{cause}; take it in parts, or save all with lwj dump", EFBIG)


def missing(key: str, location: Location) -> LwjError:
    error = refusal(key, location.absence)
    if location.absence == ELOOP:
        return LwjError(f"{error}; the limit is {limits.LINK_CHAIN}, so look for a circle", ELOOP)
    return error

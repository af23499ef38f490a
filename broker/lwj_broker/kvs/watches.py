"""Who watches which path, indexed so that a write costs nothing for the watches that it does not concern."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from lwj_broker.kvs.keys import Entry, Path
from lwj_broker.kvs.keyspace import Keyspace


@dataclass(eq=False)
class Watch:
    key: str
    deep: bool
    tell: Callable[["Entry | None"], None]
    # What the last look-up found: where the key led, that path with the links on the way, and the entry.
    path: Path = ()
    paths: set[Path] = field(default_factory=set)
    entry: "Entry | None" = None


class Watches:
    def __init__(self, keys: Keyspace) -> None:
        self._keys = keys
        self._at: dict[Path, set[Watch]] = {}
        self._at_or_below: dict[Path, set[Watch]] = {}

    def __bool__(self) -> bool:
        return bool(self._at)

    def concerned(self, changed: Iterable[Path], rewritten: Iterable[Path] = ()) -> set[Watch]:
        """The watches at, above or below a changed path, and those at a rewritten one."""
        found: set[Watch] = set()
        if self._at:
            for path in changed:
                found.update(self._at_or_below.get(path, ()))
                found.update(*(self._at.get(above, ()) for above in _prefixes(path)))
            found.update(*(self._at.get(path, ()) for path in rewritten))
        return found

    def add(self, watch: Watch) -> None:
        self._look(watch)
        watch.tell(watch.entry)

    def refresh(self, watch: Watch, *, was_written: bool) -> None:
        """Tell a watch what its key holds now, if that differs or `was_written`."""
        before = watch.entry
        self._look(watch)
        if watch.entry != before or (was_written and before is not None):
            watch.tell(watch.entry)

    def show(self, path: Path, value: bytes) -> None:
        """Tell the watches of a path about a value that it has had for a moment."""
        for watch in list(self._at.get(path, ())):
            if watch.path == path and watch.entry != value:
                watch.entry = value
                watch.tell(value)

    def remove(self, watch: Watch) -> None:
        for index, path in self._places(watch):
            index[path].remove(watch)
            if not index[path]:
                del index[path]
        watch.paths = set()

    def _look(self, watch: Watch) -> None:
        watch.path, links, entry, _ = self._keys.locate(watch.key, follow=True)
        if (paths := {watch.path, *links}) != watch.paths:
            self.remove(watch)
            watch.paths = paths
            for index, path in self._places(watch):
                index.setdefault(path, set()).add(watch)
        watch.entry = None if entry is None else self._keys.expand(watch.path, entry, deep=watch.deep)

    def _places(self, watch: Watch) -> list[tuple[dict[Path, set[Watch]], Path]]:
        prefixes = {prefix for path in watch.paths for prefix in _prefixes(path)}
        return [(self._at, path) for path in watch.paths] + [(self._at_or_below, path) for path in prefixes]


def _prefixes(path: Path) -> list[Path]:
    return [path[:length] for length in range(len(path) + 1)]

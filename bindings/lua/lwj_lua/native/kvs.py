"""A handle's view of the KVS. Values are JSON; one that is not reads as the string of its bytes."""

import errno
import json
import os
from collections import deque
from typing import Any

from lwj.errors import LwjError
from lwj_lua.channel import Feed, LuaChannel
from lwj_lua.native import exported, plain_errors

Entry = bytes | str | dict[str, Any] | None
Found = tuple[str, Any]  # "file" and the value, "dir" and the names in it, "symlink" and the target


class Kvs:
    def __init__(self, channel: LuaChannel) -> None:
        self._channel = channel
        self._uncommitted: list[tuple[str, str, bytes | str | None]] = []

    @plain_errors
    def lookup(self, key: str, wanted: str | None = None, follow: bool = True) -> Found:
        """What is at `key`, which must be of the `wanted` kind if there is one."""
        body = {"key": _key(key), "follow": follow, "values": False}
        return _found(self._channel.call("kvs.lookup", body, repeatable=True)["entry"], wanted)

    def means_absent(self, number: int) -> bool:
        return number in (errno.ENOENT, errno.ENOTDIR)

    def put(self, key: str, value: object = None) -> bool:
        """No value at all removes the key."""
        if value is None:
            self._uncommitted.append(("unlink", _key(key), None))
        else:
            text = json.dumps(value, ensure_ascii=False, allow_nan=False, sort_keys=True)
            self._uncommitted.append(("put", _key(key), os.fsencode(text)))
        return True

    def link(self, name: str, target: str) -> bool:
        self._uncommitted.append(("link", _key(name), _key(target)))
        return True

    def commit(self) -> bool:
        """Make all the writes so far, or none; either way they are then forgotten."""
        ops, self._uncommitted = self._uncommitted, []
        if ops:
            self._channel.call("kvs.commit", {"ops": ops})
        return True

    @plain_errors
    def watch(self, key: str, isdir: bool | None = None) -> dict[str, Any]:
        watch = Watch(self._channel, key, "dir" if isdir else "file")
        try:
            watch.peek()
        except LwjError:
            watch.close()
            raise
        return exported(watch, "fileno", "pending", "poll", "take", "close")

    @plain_errors
    def await_change(self, key: str, old: object = None) -> Found:
        """Wait for a value other than `old`, which by default is the present one."""
        watch = Watch(self._channel, key)
        try:
            if old is None:
                _, old = watch.take()
            while True:
                self._channel.wait_for(watch.pending)
                kind, value = watch.take()
                if value != old:
                    return kind, value
        finally:
            watch.close()


class Watch:
    """What a key has held, from now on."""

    def __init__(self, channel: LuaChannel, key: str, wanted: str | None = None) -> None:
        self._channel = channel
        self._wanted = wanted
        self._entries: deque[Entry] = deque()
        self._feed = Feed("kvs.watch", {"key": _key(key)}, lambda item: self._entries.append(item["entry"]))
        channel.open(self._feed)

    def fileno(self) -> int:
        return self._channel.client.fileno()

    def pending(self) -> bool:
        self._channel.deliver()
        return bool(self._entries)

    def poll(self) -> bool:
        self._channel.read(wait=False)
        return bool(self._entries)

    def peek(self) -> Found:
        return _found(self._entries[0], self._wanted)

    @plain_errors
    def take(self) -> Found:
        return _found(self._entries.popleft(), self._wanted)

    def close(self) -> None:
        self._channel.close(self._feed)


def _key(key: object) -> str:
    if not isinstance(key, str):
        raise TypeError("a key is a string")
    return key


def _found(entry: Entry, wanted: str | None) -> Found:
    if entry is None:
        return "absent", None
    if isinstance(entry, dict):
        if wanted == "file":
            raise LwjError("a directory", errno.EISDIR)
        return "dir", sorted(entry)
    if wanted == "dir":
        raise LwjError("no directory", errno.ENOTDIR)
    if isinstance(entry, str):
        return "symlink", entry
    try:
        return "file", json.loads(os.fsdecode(entry), strict=False)
    except (ValueError, RecursionError):
        return "file", entry

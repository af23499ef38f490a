"""`lwj usage`: the ledger's sums by name, user or GPU."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import trio

from lwj.errors import LwjError, quoted
from lwj.host import hostlocks, users
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Request, handles
from lwj_broker.resource.box import usage_log
from lwj_broker.usage.ledger import Entry, Ledger

_AMOUNTS = Entry._fields[3:]
_COLUMNS = {"name": ("name",), "gpu": ("host", "gpu"), "user": ()}

Row = dict[str, Any]


class UsageReports:
    def __init__(self, ledger: Ledger, lock_dir: str, rounds: Rounds, nursery: trio.Nursery) -> None:
        self._ledger = ledger
        self._lock_dir = lock_dir
        self._rounds = rounds
        self._nursery = nursery

    @handles("usage.report")
    def report(self, request: Request, seconds: float, by: str) -> None:
        """Of the last `seconds`, the largest first."""
        if by not in _COLUMNS:
            raise LwjError(f"usage cannot be summed by {quoted(by)}; choose from {', '.join(_COLUMNS)}")
        since = time.time() - seconds
        entries = (entry for entry in self._ledger.since(since) if entry.gpu or by != "gpu")
        rows = _sums(entries, _COLUMNS[by])
        if by == "user":
            request.hold()
            self._nursery.start_soon(self._add_other_users, request, rows, since)
        else:
            request.reply(_largest_first(rows))

    async def _add_other_users(self, request: Request, own: list[Row], since: float) -> None:
        others = await trio.to_thread.run_sync(self._other_users, since, abandon_on_cancel=True)
        request.reply(_largest_first([*({"user": _name(os.getuid()), **row} for row in own), *others]))
        self._rounds.wake()

    def _other_users(self, since: float) -> list[Row]:
        """Of them, only what their jobs on this host's GPUs have held is known."""
        sums: dict[int, Counter[str]] = defaultdict(Counter)
        with suppress(OSError), hostlocks.shared_folder(self._lock_dir) as folder:
            for uid, _, used in usage_log.read(folder, since):
                sums[uid].update(used._asdict())
        sums.pop(os.getuid(), None)
        return [{"user": _name(uid), **dict.fromkeys(_AMOUNTS), **_rounded(its)} for uid, its in sums.items()]


def _sums(entries: Iterable[Entry], columns: tuple[str, ...]) -> list[Row]:
    sums: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for entry in entries:
        key = tuple(getattr(entry, column) for column in columns)
        sums[key].update(dict(zip(_AMOUNTS, entry[3:], strict=True)))
    return [dict(zip(columns, key, strict=True)) | _rounded(amounts) for key, amounts in sums.items()]


def _rounded(amounts: Counter[str]) -> Row:
    return {name: round(amount, 3) for name, amount in amounts.items()}


def _largest_first(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (-row["gpu_seconds"], -row["core_seconds"]))


def _name(uid: int) -> str:
    return users.name_of(uid) or str(uid)

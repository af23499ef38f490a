"""The change feed for clients: which jobs have changed since a cursor.

    job.changes {cursor}  ->  {cursor, ids}

The reply comes as soon as a job has been added, changed or purged. `ids` is their id set, or nil for "take
a new snapshot": the client gave no cursor, or one that is too old or from another broker.
"""

import os
from collections import deque
from itertools import chain, islice
from typing import Any

from lwj.idset import IdSet
from lwj_broker.core.router import Request, handles
from lwj_broker.job.feed import Changes

_BATCHES_KEPT = 256


class ChangeLog:
    def __init__(self) -> None:
        self._broker = os.urandom(4).hex()
        self._count = 0
        self._ring: deque[list[int | range]] = deque(maxlen=_BATCHES_KEPT)
        self._is_read = False  # Until a client asks, nothing is kept.
        self._waiting: dict[Request, int] = {}

    @handles("job.changes")
    def changes(self, request: Request, cursor: str | None = None) -> dict[str, Any] | None:
        self._is_read = True
        broker, _, number = (cursor or "").partition(":")
        if broker != self._broker or not number.isdecimal() or len(number) > 18:
            return self._since(-1)
        if int(number) != self._count:
            return self._since(int(number))
        self._waiting[request] = self._count
        request.hold(lambda: self._waiting.pop(request))
        return None

    def hear(self, changes: Changes) -> None:
        if self._is_read:
            added, purged = (spec.ids for spec, _ in changes.added), (job.id for job in changes.purged)
            self._ring.append([*added, *changes.changed(), *purged])
            self._count += 1
            for request, number in list(self._waiting.items()):
                request.reply(self._since(number))

    def _since(self, number: int) -> dict[str, Any]:
        missed = self._count - number
        is_kept = 0 < missed <= len(self._ring)
        ids = str(IdSet(chain.from_iterable(islice(reversed(self._ring), missed)))) if is_kept else None
        return {"cursor": f"{self._broker}:{self._count}", "ids": ids}

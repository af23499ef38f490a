"""The instance's log: the latest lines of all ranks, in rank 0's memory.

log.read {follow, clear}   A stream of lists of (time, rank, source, level, text).
"""

from collections import deque

from lwj_broker.core.router import Request, handles
from lwj_broker.overlay.routing import receives

CHANNEL = "log"
_LINES_KEPT = 10_000


class LogBook:
    def __init__(self) -> None:
        self._entries: deque[tuple[object, ...]] = deque(maxlen=_LINES_KEPT)
        self._followers: set[Request] = set()

    @handles("log.read")
    def read(self, request: Request, follow: bool = False, clear: bool = False) -> None:
        request.send(list(self._entries))
        if clear:
            self._entries.clear()
        if follow:
            self._followers.add(request)
            request.hold(lambda: self._followers.remove(request))

    @receives(CHANNEL)
    def _keep(self, *entry: object) -> None:
        self._entries.append(entry)
        for follower in list(self._followers):
            follower.send([entry])

"""Named barriers for the clients of any rank."""

from lwj.errors import LwjError, quoted
from lwj_broker.core.router import Request, handles


class Barriers:
    def __init__(self) -> None:
        self._waiting: dict[tuple[str, int], set[Request]] = {}

    @handles("barrier.enter")
    def enter(self, request: Request, name: str, count: int) -> None:
        """Answered once `count` clients wait under this name. One that leaves no longer counts."""
        if count < 1:
            raise LwjError(f"the barrier {quoted(name)} needs a count of at least 1, not {count}")
        key = name, count
        waiting = self._waiting.setdefault(key, set())

        def leave() -> None:
            waiting.remove(request)
            if not waiting:
                del self._waiting[key]

        waiting.add(request)
        request.hold(leave)
        if len(waiting) == count:
            for each in list(waiting):
                each.reply()

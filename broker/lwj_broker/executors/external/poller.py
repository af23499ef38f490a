"""Asking one cluster about all of our jobs at once, less and less often while nothing changes."""

from collections.abc import Callable

import trio

from lwj.engines.engine import Engine, EngineState, Status

SHORTEST_PAUSE = 0.2
LONGEST_PAUSE = 30.0
_GROWTH = 1.3
_FORGOTTEN = Status(EngineState.ENDED, "it is no longer listed")

Listener = Callable[[Status], object]


class Poller:
    def __init__(self, engine: Engine, nursery: trio.Nursery, log: Callable[[str], object]) -> None:
        self.trouble: str | None = None  # Why the last poll failed.
        self._engine = engine
        self._nursery = nursery
        self._log = log
        self._listeners: dict[str, Listener] = {}
        self._statuses: dict[str, Status | None] = {}
        self._is_running = False
        self._hurried = trio.Event()

    def watch(self, engine_id: str, listener: Listener) -> None:
        """`listener` hears the outcome of every poll."""
        self._listeners[engine_id] = listener
        self.hurry()
        if not self._is_running:
            self._is_running = True
            self._nursery.start_soon(self._run)

    def forget(self, engine_id: str) -> None:
        del self._listeners[engine_id]
        self._statuses.pop(engine_id, None)

    def hurry(self) -> None:
        """A change is due."""
        self._hurried.set()

    async def _run(self) -> None:
        pause = SHORTEST_PAUSE
        while self._listeners:
            self._hurried = trio.Event()
            has_news = await self._poll()
            await trio.sleep(SHORTEST_PAUSE)
            with trio.move_on_after(pause - SHORTEST_PAUSE):
                await self._hurried.wait()
            is_lively = has_news or self._hurried.is_set()
            pause = SHORTEST_PAUSE if is_lively else min(pause * _GROWTH, LONGEST_PAUSE)
        self._is_running = False

    async def _poll(self) -> bool:
        ids = set(self._listeners)
        try:
            found = await trio.to_thread.run_sync(self._engine.poll, ids, abandon_on_cancel=True)
        except Exception as error:  # An answer that cannot be read must not end the broker either.
            if self.trouble is None:
                self._log(f"an engine does not answer, and will be asked again: {error}")
            self.trouble = str(error)
            return False
        self.trouble = None
        before = self._statuses.copy()
        for engine_id in ids & self._listeners.keys():
            status = self._statuses[engine_id] = found.get(engine_id)
            # A listing may lag behind a submission, so a job must be missing twice to be gone.
            if status or before.get(engine_id, True) is None:
                self._listeners[engine_id](status or _FORGOTTEN)
        return self._statuses != before

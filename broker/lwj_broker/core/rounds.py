"""Rounds: the broker's heartbeat of decide, commit, deliver.

Services change state in plain synchronous code, and whatever they send is held back. When every
connection that had input has been served, one commit makes all of it durable, and only then does anything
leave. So concurrent requests share an fsync, and nobody hears of a change that a crash could undo.

While the disk refuses commits, what the rounds that wrote have sent is withheld. Rounds that only read go on.
"""

import heapq
import itertools
import math
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import trio

from lwj_broker.storage.store import LOOK_SECONDS, Store

Action = Callable[[], object]

_MOST_LOOKS = 4


@dataclass(slots=True)
class Timer:
    action: Action | None

    def cancel(self) -> None:
        self.action = None


class Rounds:
    # Taken in every round, before its commit. Each must cost next to nothing when it has nothing to do.
    steps: Sequence[Action] = ()

    def __init__(self, store: Store | None, log_bug: Callable[[str], object] = lambda text: None) -> None:
        """Only rank 0 has a store."""
        self._store = store
        self._log_bug = log_bug
        self._wants_steps = False
        self._deliveries: list[Action] = []
        self._withheld: list[Action] = []
        self._disk_timer: Timer | None = None
        self._timers: list[tuple[float, int, Timer]] = []
        self._timer_numbers = itertools.count()
        self._wanted = trio.Event()

    @property
    def is_stalled(self) -> bool:
        """Whether what is written now stays in memory."""
        return bool(self._store and self._store.failure)

    def after_commit(self, delivery: Action) -> None:
        """Call this once, when all that has happened so far is durable."""
        self._deliveries.append(delivery)
        self.wake()

    def call_later(self, seconds: float, action: Action) -> Timer:
        """Call this at the start of a round, once the time has passed."""
        timer = Timer(action)
        heapq.heappush(self._timers, (trio.current_time() + seconds, next(self._timer_numbers), timer))
        self.wake()
        return timer

    def call_each(self, actions: Iterable[Callable[..., object]], *arguments: Any) -> None:
        """Call timers or observers. A fault in one must not take down the others, nor every job's broker."""
        for action in actions:
            try:
                action(*arguments)
            except Exception as bug:
                refusal = self._store and self._store.explain(bug)
                self._log_bug(str(refusal) if refusal else traceback.format_exc())

    def wake(self) -> None:
        """Ask for a round."""
        self._wanted.set()

    def repeat(self) -> None:
        """For a step that has made work for those before it: take them all again before the commit."""
        self._wants_steps = True

    async def run(self) -> None:
        while True:
            if self._timers:
                with trio.move_on_at(self._timers[0][0]):
                    await self._wanted.wait()
                self._fire_timers()
            else:
                await self._wanted.wait()
            if len(self._deliveries) > 1 and self._store and self._store.has_writes:
                await self._let_latecomers_in()
            self.finish()

    async def _let_latecomers_in(self) -> None:
        """Serve the input that is there already. Else busy clients split into groups, with an fsync each."""
        for _ in range(_MOST_LOOKS):
            served = len(self._deliveries)
            await trio.lowlevel.checkpoint()  # Trio polls, and wakes the readers beside this task.
            await trio.lowlevel.checkpoint()
            if len(self._deliveries) == served:
                return

    def finish(self) -> None:
        """Run one round now."""
        self._wants_steps = True
        while self._wants_steps:
            self._wants_steps = False
            for step in self.steps:
                step()
        store = self._store
        was_short = store and store.shortage
        is_durable = not store or store.commit()
        if self._wanted.is_set():  # Else `run` may be waiting on this very one.
            self._wanted = trio.Event()
        deliveries, self._deliveries = self._deliveries, []
        if not is_durable:
            self._withheld += deliveries
            deliveries = []
        elif self._withheld and store and not store.failure:
            deliveries, self._withheld = self._withheld + deliveries, []
        if store and (was_short or store.shortage) and not self._disk_timer:
            self._disk_timer = self.call_later(LOOK_SECONDS / 2, self._look_at_disk)
        for deliver in deliveries:
            deliver()

    def _look_at_disk(self) -> None:
        """Each commit looks whether there is room again, so rounds must go on while there is none."""
        self._disk_timer = None

    def _fire_timers(self) -> None:
        now = trio.current_time()
        while (self._timers[0][0] if self._timers else math.inf) <= now:
            _, _, timer = heapq.heappop(self._timers)
            if timer.action:
                self.call_each([timer.action])

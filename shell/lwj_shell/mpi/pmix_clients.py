"""Which of a job's tasks on one node use PMIx, to tell when the others would wait for one in vain. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable


class PmixClients:
    """A task may run several programs in turn, each from its init to its finalize."""

    def __init__(self, abort: Callable[[str], object]) -> None:
        self._abort = abort
        self._inits: Counter[int] = Counter()
        self._active: set[int] = set()
        self._ended: int | None = None  # Of the tasks that have ended, the one that ran the fewest programs.

    def initialized(self, task: int) -> None:
        self._inits[task] += 1
        self._active.add(task)
        self._check_for_waiting()

    def finalized(self, task: int) -> None:
        self._active.discard(task)

    def exited(self, task: int) -> None:
        if task in self._active:
            self._abort(f"task {task} ended between PMI init and finalize")
        elif self._ended is None or self._inits[task] < self._inits[self._ended]:
            self._ended = task
            self._check_for_waiting()

    def _check_for_waiting(self) -> None:
        """`MPI_Init` holds a fence, of which libpmix says nothing until every task has entered it."""
        ended = self._ended
        if ended is not None and any(self._inits[task] > self._inits[ended] for task in self._active):
            self._abort(f"task {ended} ended while others wait for it in PMI")

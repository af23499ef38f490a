"""The reports that a new broker must hear again, since they are made once and never acknowledged."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from itertools import chain

from lwj.messages.launch import Abort, Fence, FenceCount, FenceRelease, PostscriptFailed, TaskFailed
from lwj.messages.packing import Message

_MOST_POSTSCRIPTS = 1000


class Reminders:
    def __init__(self, report: Callable[[Message], None]) -> None:
        self._report = report
        self._failures: dict[tuple[int, int], list[Abort | TaskFailed]] = {}
        self._postscripts: deque[PostscriptFailed] = deque(maxlen=_MOST_POSTSCRIPTS)
        self._fences: dict[tuple[int, int], FenceCount] = {}

    @property
    def fences(self) -> tuple[FenceCount, ...]:
        """They are not simply repeated: a release may have reached some ranks and not others."""
        return tuple(self._fences.values())

    def report(self, report: Message) -> None:
        if isinstance(report, Fence):
            attempt = report.job, report.attempt
            count = self._fences.get(attempt) or FenceCount(*attempt)
            self._fences[attempt] = count._replace(waiting_with=report.puts)
        elif isinstance(report, Abort | TaskFailed):
            self._failures.setdefault((report.job, report.attempt), []).append(report)
        elif isinstance(report, PostscriptFailed):
            self._postscripts.append(report)
        self._report(report)

    def pass_fence(self, release: FenceRelease) -> None:
        attempt = release.job, release.attempt
        if count := self._fences.get(attempt):
            self._fences[attempt] = FenceCount(*attempt, count.passed + 1, release.puts)

    def repeat_failures(self) -> None:
        for report in chain(*self._failures.values(), self._postscripts):
            self._report(report)

    def forget(self, attempt: tuple[int, int]) -> None:
        self._failures.pop(attempt, None)
        self._fences.pop(attempt, None)

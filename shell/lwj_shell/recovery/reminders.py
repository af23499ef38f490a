"""The aborts and fences that a new broker must hear again, since tasks on other ranks wait for them."""

from __future__ import annotations

from collections.abc import Callable

from lwj.messages.launch import Abort, Fence, FenceCount, FenceRelease
from lwj.messages.packing import Message


class Reminders:
    def __init__(self, report: Callable[[Message], None]) -> None:
        self._report = report
        self._aborts: dict[tuple[int, int], Abort] = {}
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
        elif isinstance(report, Abort):
            self._aborts[report.job, report.attempt] = report
        self._report(report)

    def pass_fence(self, release: FenceRelease) -> None:
        attempt = release.job, release.attempt
        if count := self._fences.get(attempt):
            self._fences[attempt] = FenceCount(*attempt, count.passed + 1, release.puts)

    def repeat_aborts(self) -> None:
        for abort in self._aborts.values():
            self._report(abort)

    def forget(self, attempt: tuple[int, int]) -> None:
        self._aborts.pop(attempt, None)
        self._fences.pop(attempt, None)

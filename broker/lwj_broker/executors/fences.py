"""Taking a job's ranks through their PMI fences, though a broker or a link dies in the midst of one.

A fence cannot simply be repeated, for its release may have reached some ranks and not others. So each shell
says in its `Hello` how far it has come, and rank 0 keeps count from there.
"""

from collections.abc import Container

from lwj.messages.launch import Fence, FenceCount, FenceRelease, Hello
from lwj_broker.job.table import JobTable
from lwj_broker.launch.launcher import Launcher, hears

_Attempt = tuple[int, int]  # A job, and the attempt's number.


class Fences:
    def __init__(self, table: JobTable, launcher: Launcher) -> None:
        self._active = table.active
        self._launcher = launcher
        self._foremost: dict[_Attempt, FenceCount] = {}
        self._unsettled: dict[_Attempt, dict[int, FenceCount]] = {}  # By rank.

    @hears(Fence)
    def release(self, fence: Fence) -> None:
        """All of the job's ranks have reached it."""
        attempt = fence.job, fence.attempt
        if ranks := self._ranks_of(attempt):
            if attempt not in self._foremost:
                self._foremost = {key: count for key, count in self._foremost.items() if self._ranks_of(key)}
            passed = self._foremost.get(attempt, FenceCount(*attempt)).passed
            self._foremost[attempt] = FenceCount(*attempt, passed + 1, fence.puts)
            self._launcher.order(ranks, FenceRelease(*fence))

    def note(self, hello: Hello) -> None:
        for count in hello.fences:
            attempt = count.job, count.attempt
            if hello.rank in self._ranks_of(attempt):
                self._unsettled.setdefault(attempt, {})[hello.rank] = count
                if count.passed > self._foremost.get(attempt, FenceCount(*attempt)).passed:
                    self._foremost[attempt] = count

    def settle(self, unheard: Container[int]) -> None:
        """Release the ranks that missed a release, and repeat the fences of the others.

        A job with a rank that this broker has yet to hear from must wait: that rank may be the foremost.
        """
        for attempt in list(self._unsettled):
            ranks = self._ranks_of(attempt)
            if any(rank in unheard for rank in ranks):
                continue
            foremost = self._foremost.get(attempt, FenceCount(*attempt))
            for rank, count in self._unsettled.pop(attempt).items():
                if count.passed < foremost.passed:
                    self._launcher.order([rank], FenceRelease(*attempt, foremost.released_with or {}))
                elif ranks and count.waiting_with is not None:
                    self._launcher.repeat(rank, Fence(*attempt, count.waiting_with))

    def _ranks_of(self, attempt: _Attempt) -> list[int]:
        job = self._active.get(attempt[0])
        return job.attempt.ranks if job and job.attempt.number == attempt[1] else []

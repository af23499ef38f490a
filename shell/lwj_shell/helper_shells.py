"""Helper shells, which run the prefetch queues of short jobs, each for a block of this rank's cores.

One process spawns one task at a time, which would limit a big node. Helper shells start only once many jobs
have been prefetched, and the broker does not know of them. This shell keeps their queues in its
`StartRequests`, so it can answer a new broker for them. Their tasks have its tags, and its journal names
theirs, so its successor can clean up after them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from lwj.errors import LwjError
from lwj.messages.launch import (
    Acknowledge,
    Ended,
    Quit,
    Revoke,
    Revoked,
    SetWalltime,
    Signal,
    Started,
    StartRequest,
)
from lwj.messages.packing import Message
from lwj.messages.stdio import Follow, Input, OutputTaken, Resize, Unfollow
from lwj_shell.helper_shell import HelperShell
from lwj_shell.log import log
from lwj_shell.node import NodeContext
from lwj_shell.recovery.journal import Journal
from lwj_shell.start_requests import Results, StartRequests

_WORTH_A_SHELL = 100  # Jobs that were prefetched. Starting a shell costs about as much as they did.
_ENOUGH_SHELLS = 8  # To keep a broker busy.
_ABOUT_ONE_JOB = (Revoke, Signal, SetWalltime, Input, Resize, OutputTaken)


class HelperShells:
    def __init__(
        self,
        node: NodeContext,
        start_requests: StartRequests,
        results: Results,
        journal: Journal,
        on_end: Callable[[bool], object],
    ) -> None:
        """`on_end` hears of each helper shell's end, and whether it took jobs with it."""
        self._node = node
        self._start_requests = start_requests
        self._results = results
        self._journal = journal
        self._on_end = on_end
        self._cores = max(node.inventory.cores, 1)
        wanted = node.configuration.shells or min(self._cores, len(node.cpus), _ENOUGH_SHELLS)
        self._shells = wanted if node.tags.are_usable else 1
        self._prefetched_jobs_kept = 0
        self._started: dict[int, HelperShell | None] = {}  # By number, from 1. None is not tried again.
        self._unacknowledged: dict[tuple[int, int], HelperShell] = {}
        self._is_quitting = False
        self.started: dict[int, Started] = {}  # Of the jobs that helper shells are running.

    def __iter__(self) -> Iterator[HelperShell]:
        return (helper for helper in self._started.values() if helper and helper.connection.is_open)

    def take_queue(self, prefetched_job: StartRequest) -> bool:
        """Hand over the prefetch queue that this job leads, if a helper shell is ready for its cores."""
        cores = prefetched_job.allocation[0].cores
        number = cores[0] * self._shells // self._cores if cores else 0
        if not 0 < number < self._shells:
            return False
        if prefetched_job.allocation[0].shares and self._node.has_real_gpus:
            return False  # One shell must see all the jobs on a GPU, to protect their shares.
        if number not in self._started:
            self._prefetched_jobs_kept += 1
            if self._prefetched_jobs_kept >= _WORTH_A_SHELL:
                self._start_helper(number)
        helper = self._started.get(number)
        if not (helper and helper.is_ready and helper.connection.is_open):
            return False
        before = None
        for request in self._start_requests.hand_over(prefetched_job.job, number):
            self._pass_on(helper, request, before)
            before = request.job
        return True

    def relay(self, order: Any) -> bool:
        """Pass an order to the helper shells that it concerns. Returns whether it is theirs alone."""
        if not self._started:
            return False
        if isinstance(order, StartRequest):
            return self._relay_start_request(order)
        if isinstance(order, Acknowledge):
            if helper := self._unacknowledged.pop(order, None):
                helper.tell(order)
        elif isinstance(order, Unfollow):
            self.tell_all(order)
        elif isinstance(order, (Follow, *_ABOUT_ONE_JOB)) and (helper := self._helper_of(order.job)):
            helper.tell(order)
            return not isinstance(order, Follow)  # The job's next attempt may run here.
        return False

    def tell_all(self, order: Message) -> None:
        for helper in self:
            helper.tell(order)

    def quit(self) -> None:
        self._is_quitting = True
        self.tell_all(Quit())

    def _start_helper(self, number: int) -> None:
        self._started[number] = None
        try:
            journal = self._journal.of_helper(number)
            self._started[number] = HelperShell(self._node, number, journal, self._hear, self._ended)
        except (OSError, LwjError) as error:
            log(f"cannot start another job shell, so this one goes on alone: {error}")

    def _helper_of(self, job: int | None) -> HelperShell | None:
        return self._started.get(self._start_requests.helper_of(job))

    def _relay_start_request(self, request: StartRequest) -> bool:
        helper = self._helper_of(request.after)
        is_held = (request.job, request.attempt) in self._start_requests.held
        if helper is None or self._is_quitting or is_held:
            return False
        self._start_requests.add(request)
        self._pass_on(helper, request, self._start_requests.before_last(request.job))
        return True

    def _pass_on(self, helper: HelperShell, request: StartRequest, after: int | None) -> None:
        """`after` replaces the request's own, which may name a job that the helper shell never had."""
        for follow in self._node.stdio.follows(request.job):
            helper.tell(follow)
        helper.tell(request if request.after == after else request._replace(after=after))

    def _hear(self, helper: HelperShell, report: Any) -> None:
        if isinstance(report, Started):
            self.started[report.job] = report
        elif isinstance(report, Ended):
            attempt = report.job, report.attempt
            self._results[attempt] = self.started.pop(report.job, None), report
            self._unacknowledged[attempt] = helper
            self._start_requests.end(report.job)
        elif isinstance(report, Revoked) and not self._start_requests.revoke(report.job):
            self._start_requests.revoke_first(report.job, report.attempt)
        self._node.report(report)

    def _ended(self, helper: HelperShell) -> None:
        had_jobs = any(self._helper_of(job) is helper for job, _ in self._start_requests.held)
        self._on_end(had_jobs and not (self._is_quitting and helper.has_left_nothing))

"""Making one report of a job out of those of its branches: this rank's shell, and each child's subtree."""

from collections.abc import Callable, Iterable, Sequence
from math import inf
from typing import Any

from lwj.idset import IdSet
from lwj.messages.launch import Abort, Completing, Ended, Fence, Started

_MOST_ERRORS = 20  # A thousand ranks that miss one command need not say so a thousand times.
_DESERTED = "the tasks of one rank ended while others wait for them in PMI"


def _merge_started(reports: Sequence[Started]) -> Started:
    return reports[0]._replace(
        starting_time=min(report.starting_time for report in reports),
        running_time=max(report.running_time for report in reports),
    )


def _merge_completing(reports: Sequence[Completing]) -> Completing:
    so_far = _merge_ended([Ended(*report.so_far) for report in reports])
    return reports[0]._replace(time=so_far.completing_time, so_far=so_far)


def _merge_fences(reports: Sequence[Fence]) -> Fence:
    return reports[0]._replace(puts={key: value for report in reports for key, value in report.puts.items()})


def _merge_ended(reports: Sequence[Ended]) -> Ended:
    statuses: dict[int, IdSet] = {}
    for report in reports:
        for status, tasks in report.statuses.items():
            statuses[status] = statuses.get(status, IdSet()) | IdSet.parse(tasks)
    # The branch that brought the job down speaks for it, not those that were ended on its account.
    cause = min(reports, key=lambda report: (not report.failed, report.abort_time or inf, not report.reason))
    return cause._replace(
        statuses={status: str(tasks) for status, tasks in statuses.items()},
        completing_time=max(report.completing_time for report in reports),
        complete_time=max(report.complete_time for report in reports),
        cpu_time=sum(report.cpu_time for report in reports),
        peak_mem=max((report.peak_mem for report in reports if report.peak_mem is not None), default=None),
        errors=tuple(error for report in reports for error in report.errors)[:_MOST_ERRORS],
        tasks_finished=all(report.tasks_finished for report in reports),
        tasks_may_live=any(report.tasks_may_live for report in reports),
        gpu_uses=tuple(use for report in reports for use in report.gpu_uses),
    )


MERGES: dict[type, Callable[[Sequence[Any]], Any]] = {
    Started: _merge_started,
    Fence: _merge_fences,
    Completing: _merge_completing,
    Ended: _merge_ended,
}


class Reduction:
    """The reports of one attempt of one job, held until every branch has made its own."""

    def __init__(self, branches: Iterable[int]) -> None:
        self.branches = frozenset(branches)
        self._held: dict[type, dict[int, Any]] = {kind: {} for kind in MERGES}
        self.unfinished = set(self.branches)

    def add(self, branch: int, report: Any) -> list[Any]:
        """The reports that this one completes. A job that some branch never started is never `Started`."""
        if branch in self._held[Ended] and self._held[Ended][branch].lost:
            return []  # It was given up, and the others have been stopped on its account.
        self._held[type(report)][branch] = report
        if isinstance(report, Ended):
            self.unfinished.discard(branch)
        merged = []
        for kind, held in self._held.items():
            # Only a branch with more to do says `Completing`; for the others, `Ended` implies it.
            if held and held.keys() >= (self.unfinished if kind is Completing else self.branches):
                merged.append(MERGES[kind](list(held.values())))
                held.clear()
        if self._held[Fence] and self._held[Ended] and self.unfinished:
            # The branch that has ended will never reach the barrier at which others wait.
            self._held[Fence].clear()
            merged.append(Abort(report.job, report.attempt, _DESERTED))
        return merged

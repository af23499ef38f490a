"""The failures and the output that no client has been shown, for an instance that ends with `lwj start`."""

from lwj.idset import IdSet
from lwj.job import outcome
from lwj_broker.job.feed import Changes


class Unreported:
    def __init__(self, *, is_wanted: bool) -> None:
        self._is_wanted = is_wanted
        self._reported_early: set[int] = set()  # An attached command does not wait for an epilog.
        self.failures: set[int] = set()
        self.fully_read: set[int] = set()

    def hear(self, changes: Changes) -> None:
        if not self._is_wanted:
            return
        for job in changes.ended:
            # Whoever stops a job knows that it has not succeeded.
            if job.result.outcome != outcome.SUCCEEDED and not job.attempt.stop:
                self.failures.add(job.id)
        if self._reported_early:
            self.failures -= self._reported_early
            self._reported_early.difference_update(job.id for job in changes.ended)
        self.failures.difference_update(job.id for job in changes.purged)

    def report(self, ids: IdSet) -> None:
        """A client has been told how these ended."""
        for span in ids.ranges if self.failures else ():
            is_short = len(span) < len(self.failures)
            self.failures.difference_update(span if is_short else [it for it in self.failures if it in span])

    def report_early(self, job_id: int) -> None:
        if self._is_wanted:
            self._reported_early.add(job_id)

    def read_to_end(self, job_id: int) -> None:
        if self._is_wanted:
            self.fully_read.add(job_id)

"""`--retries`: a job that did not succeed waits again, under the same id, as its next attempt."""

import time
from collections.abc import Sequence

from lwj.job import states
from lwj.messages.launch import Ended
from lwj.settings import Settings
from lwj.units import format_duration
from lwj_broker.core.rounds import Rounds, Timer
from lwj_broker.job.job import Job
from lwj_broker.job.manager import Fields, JobManager
from lwj_broker.job.running.dispatch import Dispatcher
from lwj_broker.sched.scheduler import Scheduler

_OF_ONE_ATTEMPT = (
    "seats",
    "follows",
    "reason",
    "starting-time",
    "running-time",
    "completing-time",
    "retry-time",
)
_MARGIN_SECONDS = 1


class Retries:
    """Also the gate at which a job waits until the tasks of its lost attempt must be dead."""

    def __init__(
        self,
        manager: JobManager,
        dispatcher: Dispatcher,
        scheduler: Scheduler,
        rounds: Rounds,
        settings: Settings,
    ) -> None:
        self._manager = manager
        self._dispatcher = dispatcher
        self._scheduler = scheduler
        self._rounds = rounds
        # A shell that is cut off keeps its tasks through the silence, and then takes the grace to kill them.
        self._delay = settings["instance.silence"] + settings["jobs.kill-grace"] + _MARGIN_SECONDS
        self.delayed: dict[int, Timer] = {}
        manager.gates.insert(0, self)

    def retry(self, job: Job, result: Ended) -> bool:
        """Queue the next attempt, if the job has one left and can still fit."""
        if job.attempt > job.get("retries", 0) or not self._dispatcher.can_hold(job.spec.fields | job.own):
            return False
        changes: dict[str, float] = {"attempt": job.attempt + 1}
        if self._may_still_run(job, result):
            changes["retry-time"] = time.time() + self._delay
        for key in _OF_ONE_ATTEMPT:
            job.own.pop(key, None)
        if result.out_of_memory and (mem := job.get("opts.mem")):
            changes["opts.mem"] = self._dispatcher.most_memory(job.fields, 2 * mem)
        job.state = states.SUBMITTED
        job.own = self._manager.revised(job, changes).own
        self._manager.move(job, states.SUBMITTED)
        self._manager.queue([job.id], job.fields)
        return True

    def keep(self, ids: Sequence[int], fields: Fields) -> bool:
        if "retry-time" not in fields or (left := fields["retry-time"] - time.time()) <= 0:
            return False
        (job_id,) = ids
        self.delayed[job_id] = self._rounds.call_later(left, lambda: self._wake(job_id))
        return True

    def withdraw(self, job: Job) -> None:
        if timer := self.delayed.pop(job.id, None):
            timer.cancel()

    def reason(self, job: Job) -> str | None:
        if job.id not in self.delayed:
            return None
        left = format_duration(max(job.own["retry-time"] - time.time(), 0))
        return (
            f"attempt {job.attempt - 1} was lost with its rank; retrying in {left}, when its tasks are dead"
        )

    def _may_still_run(self, job: Job, result: Ended) -> bool:
        """Whether some of the attempt's shells were out of reach, so that none has vouched for its end."""
        if not result.failed or job.ranks == [0]:
            return False
        unheard = not (result.statuses or result.errors)
        return unheard or any(rank not in self._scheduler.nodes for rank in job.ranks)

    def _wake(self, job_id: int) -> None:
        self._manager.revise(self._manager.table.get(job_id), {"retry-time": None})

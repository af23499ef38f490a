"""Jobs whose walltime would pass the end of the allocation, in an instance that no later one resumes.

They can never start, and whoever waited for one would keep the nodes idle to the end.
"""

import time

from lwj.errors import LwjError
from lwj.job import states
from lwj_broker.core.rounds import Rounds
from lwj_broker.job import bulk
from lwj_broker.job.manager import Fields
from lwj_broker.job.module import Jobs
from lwj_broker.sched.reasons import OVERTIME

_LOOK_SECONDS = 1


class Overtime:
    def __init__(self, jobs: Jobs, rounds: Rounds, deadline: float) -> None:
        self.failed = 0
        self._jobs = jobs
        self._rounds = rounds
        self._deadline = deadline
        jobs.ingest.checks.append(self._check)
        self._look_later()

    def _check(self, job: Fields) -> None:
        if job.get("walltime") and "engine" not in job and self._jobs.dispatcher.allocates(job):
            left = max(0, self._deadline - job.get("running-time", time.time()))
            if job["walltime"] > left:
                cause = f"the job cannot run: {OVERTIME}, which leaves it {left:.0f} s"
                raise LwjError(f"{cause}; give a shorter -T, or ask for a longer allocation")

    def _look_later(self) -> None:
        self._rounds.call_later(_LOOK_SECONDS, self._look)

    def _look(self) -> None:
        overdue = iter(lambda: self._jobs.scheduler.overdue(time.time()), None)
        bulk.in_slices(self._rounds, map(self._fail, overdue), lambda _count: self._look_later())

    def _fail(self, job_id: int) -> None:
        self._jobs.manager.end_unstarted(self._jobs.table.get(job_id), states.FAILED, OVERTIME)
        self.failed += 1

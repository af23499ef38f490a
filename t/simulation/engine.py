"""A batch system behind the `Engine` interface. It outlives brokers, and now and then does not answer."""

import math
import signal
from dataclasses import dataclass, field

from lwj.engines import result_log
from lwj.engines.engine import EngineState, Status
from lwj.errors import LwjError

from .user import script_of

_QUEUED = Status(EngineState.WAITING, "Priority")


@dataclass
class _Job:
    id: str
    fields: dict
    attempt: tuple[int, int]
    deadline: float  # Of its next change of phase.
    status: Status = _QUEUED
    exit_code: int = 0
    lines: list[bytes] = field(default_factory=list)  # The result log, of which this is the reader too.
    unread: int = 0

    def read(self):
        lines, self.unread = self.lines[self.unread :], len(self.lines)
        return lines

    def close(self):
        pass


class Engine:
    cluster = "simulated"

    def __init__(self, world, invariants):
        self._world = world
        self._invariants = invariants
        self._submissions = 0
        self.jobs = {}  # By tag, until they are cleaned up.

    @property
    def deadline(self):
        return min([job.deadline for job in self.jobs.values()], default=math.inf)

    def advance(self):
        for job in self.jobs.values():
            if job.deadline <= self._world.now:
                (self._start if job.status.state is EngineState.WAITING else self._end)(job)

    def submit(self, engine_job):
        if engine_job.tag not in self.jobs:
            attempt = engine_job.job["id"], engine_job.job.get("attempt", 1)
            self._world.note("engine", "accepts", attempt)
            self._invariants.engine_accepts(*attempt)
            self._submissions += 1
            starts_at = self._world.now + self._world.one_of(0, 0.1)
            self.jobs[engine_job.tag] = _Job(str(self._submissions), dict(engine_job.job), attempt, starts_at)
        return self.jobs[engine_job.tag].id

    def poll(self, ids):
        self._falter(0.05)
        return {job.id: job.status for job in self.jobs.values() if job.id in ids}

    def cancel(self, engine_id):
        self._falter(0.4)
        for job in self.jobs.values():
            if job.id == engine_id and job.status.state is not EngineState.ENDED:
                self._world.note("engine", "cancels", job.attempt)
                job.status, job.deadline = Status(EngineState.ENDED, "CANCELLED", was_killed=True), math.inf
                self._invariants.engine_ended(*job.attempt, signal.SIGTERM)

    def ask_to_stop(self, engine_job):
        job = self.jobs[engine_job.tag]
        if job.status.state is EngineState.RUNNING:
            job.deadline, job.exit_code = self._world.now, 128 + signal.SIGTERM
        return True

    def reader(self, engine_job):
        job = self.jobs[engine_job.tag]
        job.unread = 0
        return job

    def last_words(self, engine_job):
        return ""

    def clean(self, engine_job):
        if job := self.jobs.pop(engine_job.tag, None):
            self._world.note("engine", "cleans up", job.attempt)
            assert job.status.state is EngineState.ENDED, f"the engine is left with {job.attempt}"

    def _falter(self, probability):
        if self._world.chance(probability):
            self._world.note("engine", "does not answer")
            raise LwjError("the controller does not answer")

    def _start(self, job):
        self._world.note("engine", "runs", job.attempt)
        seconds, job.exit_code = script_of(job.fields["cmdline"], job.attempt[1])
        if seconds > (walltime := job.fields.get("walltime") or math.inf):
            seconds, job.exit_code = walltime, 128 + signal.SIGTERM
        job.status, job.deadline = Status(EngineState.RUNNING), self._world.now + seconds
        job.lines.append(result_log.encode(1, {"running": self._world.now}).rstrip())

    def _end(self, job):
        self._world.note("engine", "ends", job.attempt, job.exit_code)
        job.status, job.deadline = Status(EngineState.ENDED, "COMPLETED"), math.inf
        ending = "failed" if job.exit_code else "succeeded"
        result = {"state": "complete", "outcome": ending, "exit_code": int(job.exit_code)}
        job.lines.append(result_log.encode(2, {"result": result}).rstrip())
        self._invariants.engine_ended(*job.attempt, job.exit_code)

"""Where a queued job waits: at the first gate that keeps it, or else with its executor."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Protocol

from lwj.errors import LwjError
from lwj_broker.core.rounds import Rounds
from lwj_broker.job.model import Fields, Job, Phase, Spec


class Gate(Protocol):
    """Something that jobs may have to wait for, such as a hold or their parents."""

    def keep(self, ids: Sequence[int], spec: Spec) -> bool:
        """Take these jobs, or let them pass. A gate that takes jobs later enters them again, or ends them."""

    def withdraw(self, job: Job) -> None:
        """Forget the job, if it is here."""

    def reason(self, job: Job) -> str | None:
        """Why the job waits, if it is here."""


class Executor(Protocol):
    """Runs jobs, and tells the life cycle of each step. It ends an attempt with `finish` or `give_back`."""

    def check(self, spec: Spec) -> None:
        """Raise `LwjError` if such a job could never run here."""

    def enqueue(self, ids: Sequence[int], spec: Spec) -> None:
        """Start each of these jobs when there are resources for it."""

    def withdraw(self, job: Job) -> None:
        """Forget a job that is queued."""

    def reason(self, job: Job) -> str | None:
        """Why a job that is queued or pending waits, or why there is no news of one that runs."""

    def signal(self, job: Job, number: int) -> None:
        """Send a signal to the job's tasks, or raise `LwjError`."""

    def stop(self, job: Job, number: int) -> None:
        """End an active job: with this signal, and with SIGKILL after the grace period."""

    def check_update(self, job: Job) -> None:
        """Raise `LwjError` if this active job cannot be changed any more."""

    def update(self, job: Job, changes: Fields) -> None:
        """These fields of an active job have changed."""


class JobQueue:
    gates: Sequence[Gate]
    shells: Executor
    engines: Executor
    fits: Callable[[Spec], bool]  # Stricter than `check`, which lets a job wait for a worker of unknown size.

    def __init__(self, rounds: Rounds) -> None:
        self._rounds = rounds
        self.is_halted = False  # The instance is ending, so that executors start nothing more.
        self.pause: LwjError | None = None  # Why they start nothing for now.

    def halt(self) -> None:
        self.is_halted = True

    def executor_of(self, spec: Spec) -> Executor:
        return self.engines if spec.engine else self.shells

    def enter(self, ids: Sequence[int], spec: Spec) -> None:
        if not any(gate.keep(ids, spec) for gate in self.gates):
            self.executor_of(spec).enqueue(ids, spec)
        self._rounds.wake()

    def withdraw(self, job: Job) -> None:
        for gate in self.gates:
            gate.withdraw(job)
        self.executor_of(job.spec).withdraw(job)

    def reason(self, job: Job) -> str | None:
        """Why a job waits. It is worked out on demand, since any change to any job could alter it."""
        if job.phase is Phase.RESERVED:
            return f"reserved until the event wrexec.run.{job.id}"
        if job.phase > Phase.PENDING:
            return None if job.has_ended or job.spec.engine else self.shells.reason(job)
        at_gates = filter(None, (gate.reason(job) for gate in self.gates))
        return next(at_gates, None) or self.executor_of(job.spec).reason(job) or None

    def check(self, spec: Spec) -> None:
        self.executor_of(spec).check(spec)

    def can_hold(self, spec: Spec) -> bool:
        try:
            self.check(spec)
        except LwjError:
            return False
        return True

    def most_memory(self, spec: Spec, wanted: int, key: str = "opts.mem") -> int:
        """So many bytes for each task, or as near to it as the nodes can hold."""

        def is_too_much(mem: int) -> bool:
            larger = spec.overridden(spec.ids[0], {key: mem})
            return not (self.can_hold(larger) and self.fits(larger))

        if not is_too_much(wanted):
            return wanted
        return bisect_left(range(1, wanted), True, key=is_too_much) or wanted

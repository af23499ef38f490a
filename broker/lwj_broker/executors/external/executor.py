"""The jobs that are bound for engines, or there already."""

import errno
import os
import time
import traceback
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Sequence
from signal import SIGTERM
from typing import TYPE_CHECKING

import trio

from lwj.errors import LwjError
from lwj.host.signals import INTERRUPTING_SIGNALS
from lwj.job import outcome
from lwj.limits import JOBS_ON_ENGINES
from lwj.messages.stdio import Input, OutputTaken
from lwj_broker.core.log import Log
from lwj_broker.core.rounds import Rounds
from lwj_broker.job.describe import fields_of
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import EngineProgress, Fields, Job, Phase, Result, Spec, StopCause
from lwj_broker.launch.launcher import Launcher, hears

if TYPE_CHECKING:
    from lwj_broker.executors.external.attempt import ExternalAttempt
    from lwj_broker.executors.external.poller import Poller

_LEAVING_SECONDS = 120


class ExternalExecutor:
    keep_values: Callable[[Job, Fields], object]  # Gets what a job has reported on the engine's nodes.

    def __init__(
        self, lifecycle: Lifecycle, launcher: Launcher, rounds: Rounds, nursery: trio.Nursery, log: Log
    ) -> None:
        self._lifecycle = lifecycle
        self._queue = lifecycle.queue
        self._launcher = launcher
        self._rounds = rounds
        self._nursery = nursery
        self._log = log
        # By array; single jobs are under None.
        self._waiting: dict[int | None, OrderedDict[int, None]] = {}
        self._limits: dict[int | None, int] = {}
        self._counts = Counter[int | None]()
        self._attempts: dict[int, ExternalAttempt] = {}
        self._pollers: dict[Hashable, Poller] = {}

    def has_jobs(self) -> bool:
        return bool(self._attempts or self._waiting)

    # The `Executor` interface.

    def check(self, spec: Spec) -> None:
        """Only the engine knows what it can hold."""

    def enqueue(self, ids: Sequence[int], spec: Spec) -> None:
        if spec.array and spec.max_running:
            self._limits[spec.array] = spec.max_running
        self._waiting.setdefault(spec.array, OrderedDict()).update(dict.fromkeys(ids))

    def withdraw(self, job: Job) -> None:
        self._waiting.get(job.spec.array, OrderedDict()).pop(job.id, None)

    def reason(self, job: Job) -> str | None:
        if job.id in self._attempts:
            return self._attempts[job.id].reason
        if self._queue.pause:
            return str(self._queue.pause)
        if self._has_room(array := job.spec.array):
            return None
        if len(self._attempts) >= JOBS_ON_ENGINES:
            return f"{JOBS_ON_ENGINES} jobs are on engines, the most at once"
        return f"its array has {self._counts[array]} on {job.spec.engine}, the most that --max-running allows"

    def signal(self, job: Job, number: int) -> None:
        if number not in INTERRUPTING_SIGNALS:
            raise LwjError(f"job {job.id} is on {job.spec.engine}, where lwj can only end it; use lwj cancel")
        self.stop(job, number)

    def stop(self, job: Job, number: int) -> None:
        self._attempts[job.id].wake()

    def check_update(self, job: Job) -> None:
        cause = f"job {job.id} has been handed to {job.spec.engine}"
        raise LwjError(f"{cause}; change it there, or cancel and rerun it", errno.EBUSY)

    def update(self, job: Job, changes: Fields) -> None:
        """`check_update` lets none through."""

    # Sending jobs, and following them.

    def dispatch(self) -> None:
        if not self._waiting or self._queue.is_halted or self._queue.pause:
            return
        for array, waiting in list(self._waiting.items()):
            while waiting and self._has_room(array):
                job = self._lifecycle.table.get(waiting.popitem(last=False)[0])
                self._lifecycle.allocate(job, Phase.PENDING, engine=EngineProgress(new_tag(job.id)))
                self._follow(job, is_inherited=False)
            if not waiting:
                del self._waiting[array]
                self._forget_if_done(array)

    def resume(self) -> None:
        """Go on where an earlier broker was, unless `lwj restore` has given the attempt up."""
        for job in [job for job in self._lifecycle.table.active.values() if job.attempt.engine]:
            if not (reason := job.attempt.abort_reason):
                self._follow(job, is_inherited=True)
            elif job.phase is Phase.PENDING:
                self._lifecycle.give_back(job)
            else:
                lost = Result(outcome.LOST, outcome.INTERRUPTED, reason=reason, tasks_may_live=True)
                self._lifecycle.finish(job, job.attempt.result or lost, None, time.time())

    async def shut_down(self) -> None:
        for attempt in self._attempts.values():
            self._lifecycle.stop(attempt.job, StopCause.SHUTDOWN, SIGTERM)
        deadline = trio.current_time() + _LEAVING_SECONDS
        while self._attempts and trio.current_time() < deadline:
            await trio.sleep(0.05)
        for attempt in self._attempts.values():
            self._log.error(f"{attempt.title} could not be cancelled, and is left behind")

    def feed(self, order: Input, answer: Callable[[bool], object]) -> None:
        self._nursery.start_soon(self._attempts[order.job].feed, order, answer)

    @hears(OutputTaken)
    def output_taken(self, answer: OutputTaken) -> None:
        if attempt := self._attempts.get(answer.job):
            attempt.delivery.hear(answer)

    def _follow(self, job: Job, *, is_inherited: bool) -> None:
        from lwj.engines.engine import EngineJob
        from lwj.engines.registry import engine_for
        from lwj_broker.executors.external.attempt import ExternalAttempt
        from lwj_broker.executors.external.delivery import Delivery
        from lwj_broker.executors.external.poller import Poller

        assert job.attempt.engine
        engine_job = EngineJob(job.attempt.engine.tag, fields_of(job))
        engine = engine_for(engine_job)
        if engine.cluster not in self._pollers:
            self._pollers[engine.cluster] = Poller(engine, self._nursery, self._log.error)
        poller, delivery = self._pollers[engine.cluster], Delivery(job, self._launcher)
        self._attempts[job.id] = ExternalAttempt(
            job,
            engine_job,
            engine,
            poller,
            delivery,
            self._lifecycle,
            self._rounds,
            self.keep_values,
            is_inherited=is_inherited,
        )
        self._counts[job.spec.array] += 1
        self._nursery.start_soon(self._see_through, self._attempts[job.id])

    async def _see_through(self, attempt: "ExternalAttempt") -> None:
        job = attempt.job
        try:
            result = await attempt.run()
        except Exception as bug:
            # What one engine answers must not take down every job's broker.
            self._log.error(f"job {job.id} on {job.spec.engine} failed\n{traceback.format_exc()}")
            reason = f"following {attempt.title} failed ({type(bug).__name__}); see lwj dmesg"
            result = Result(outcome.FAILED, outcome.NEVER_RAN, reason=reason)
        del self._attempts[job.id]
        self._counts -= Counter([job.spec.array])
        self._forget_if_done(job.spec.array)
        if result:
            self._lifecycle.finish(job, result, None, time.time())
        else:
            self._lifecycle.give_back(job)

    def _forget_if_done(self, array: int | None) -> None:
        if array not in self._waiting and not self._counts[array]:
            self._limits.pop(array, None)

    def _has_room(self, array: int | None) -> bool:
        limit = self._limits.get(array, JOBS_ON_ENGINES)
        return len(self._attempts) < JOBS_ON_ENGINES and self._counts[array] < limit


def new_tag(job_id: int) -> str:
    return f"lwj-{job_id}-{os.urandom(5).hex()}"

"""The jobs that are bound for engines, or there already.

engine.plan {fields, ...}   What `job.add` would send to an engine, as text.
engine.accepted {id}        Answered when the engine has the job; its refusal is ours.
"""

import os
import time
import traceback
from collections import Counter, OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any

import trio

from lwj.engines.engine import EngineJob
from lwj.engines.registry import engine_for
from lwj.errors import LwjError
from lwj.job import states
from lwj.limits import JOBS_ON_ENGINES
from lwj.messages.launch import Ended
from lwj.messages.stdio import OutputTaken
from lwj_broker.core.router import Request, handles
from lwj_broker.engines import result
from lwj_broker.engines.delivery import Delivery
from lwj_broker.engines.external_attempt import ExternalAttempt
from lwj_broker.engines.poller import Poller
from lwj_broker.job.job import Job
from lwj_broker.job.manager import Fields
from lwj_broker.job.module import Jobs
from lwj_broker.main.lifecycle import Broker

_OF_ONE_ATTEMPT = ("engine-tag", "engine-line", "engine-verdict")
_LEAVING_SECONDS = 120


class Engines:
    def __init__(self, broker: Broker, jobs: Jobs) -> None:
        self._broker = broker
        self._jobs = jobs
        self._manager = jobs.manager
        self._table = jobs.table
        # By array; single jobs are under None.
        self._queues: dict[int | None, OrderedDict[int, None]] = {}
        self._limits: dict[int | None, int] = {}
        self._posted = Counter[int | None]()
        self._attempts: dict[int, ExternalAttempt] = {}
        self._pollers: dict[Hashable, Poller] = {}
        broker.rounds.to_decide(self._post_all)
        broker.launcher.listen(OutputTaken, self._output_taken)
        broker.lifetime.unsettled_while(lambda: self._attempts or self._queues)
        broker.before_leaving.append(self._leave)

    @handles("engine.plan")
    def plan(
        self,
        request: Request,
        fields: dict[str, Any],
        user_file: str,
        site_files: list[str],
        use_defaults: bool,
    ) -> str:
        ingest = self._jobs.ingest
        job = ingest.resolve(fields, ingest.settings(user_file, site_files), use_defaults)
        if "engine" not in job:
            raise LwjError("--dry-run shows what would be sent to an engine; name one with --on")
        ingest.check(job)
        engine_job = EngineJob(_new_tag(self._table.last_id + 1), job)
        return engine_for(engine_job).describe(engine_job)

    @handles("engine.accepted")
    def accepted(self, request: Request, id: int) -> None:
        def answer(job: Job) -> None:
            if job.state == states.FAILED and "engine-id" not in job.own:
                request.fail(LwjError(f"job {job.id}: {job.own['reason']}"))
            elif "engine-id" in job.own or job.id not in self._attempts:
                request.reply()

        self._post_all()
        request.hold(self._manager.watch(id, answer))
        answer(self._table.get(id))

    def enqueue(self, ids: Sequence[int], fields: Fields) -> None:
        array = fields.get("array")
        if array and "max-running" in fields:
            self._limits[array] = fields["max-running"]
        if waiting := [job_id for job_id in ids if job_id not in self._attempts]:
            self._queues.setdefault(array, OrderedDict()).update(dict.fromkeys(waiting))

    def withdraw(self, job: Job) -> None:
        self._queues.get(job.get("array"), OrderedDict()).pop(job.id, None)

    def reason(self, job: Job) -> str | None:
        if job.id in self._attempts:
            return self._attempts[job.id].reason
        array = job.get("array")
        if job.id not in self._queues.get(array, ()) or self._has_room(array):
            return None
        if len(self._attempts) >= JOBS_ON_ENGINES:
            return f"{JOBS_ON_ENGINES} jobs are on engines, the most at once"
        return f"its array has {self._posted[array]} on {job.get('on')}, the most that --max-running allows"

    def post(self, job: Job) -> None:
        """Send a job to its engine, or go on where an earlier broker was."""
        if "engine-tag" not in job.own:
            job.own.pop("engine-id", None)
        engine_job = EngineJob(job.own.get("engine-tag") or _new_tag(job.id), job.fields)
        engine, broker = engine_for(engine_job), self._broker
        if engine.cluster not in self._pollers:
            self._pollers[engine.cluster] = Poller(engine, broker.nursery, broker.log.error)
        poller, delivery = self._pollers[engine.cluster], Delivery(job, broker.launcher)
        self._attempts[job.id] = ExternalAttempt(
            job, engine_job, engine, poller, delivery, self._manager, broker.rounds
        )
        self._posted[job.get("array")] += 1
        self._table.external[job.id] = job
        broker.nursery.start_soon(self._see_through, self._attempts[job.id])

    def _post_all(self) -> None:
        if self._broker.lifetime.stopping or self._jobs.dispatcher.pause:
            return
        for array, queue in list(self._queues.items()):
            while queue and self._has_room(array):
                self.post(self._table.get(queue.popitem(last=False)[0]))
            if not queue:
                del self._queues[array]
                self._forget_if_done(array)

    def _forget_if_done(self, array: int | None) -> None:
        if array not in self._queues and not self._posted[array]:
            self._limits.pop(array, None)

    def _has_room(self, array: int | None) -> bool:
        return len(self._attempts) < JOBS_ON_ENGINES and self._posted[array] < self._limits.get(
            array, JOBS_ON_ENGINES
        )

    async def _see_through(self, attempt: ExternalAttempt) -> None:
        job = attempt.job
        try:
            ending = await attempt.run()
        except Exception as bug:
            # What one engine answers must not take down every job's broker.
            self._broker.log.error(f"job {job.id} on {job.get('on')} failed\n{traceback.format_exc()}")
            ending = result.failure(f"following {attempt.title} failed ({type(bug).__name__}); see lwj dmesg")
        del self._attempts[job.id], self._table.external[job.id]
        self._posted -= Counter([job.get("array")])
        self._forget_if_done(job.get("array"))
        for key in _OF_ONE_ATTEMPT:
            job.own.pop(key, None)
        now = time.time()
        was_stopped = job.own.pop("stopping", False)
        may_retry = ending["exit_code"] and attempt.deserves_retry and not was_stopped
        if not (may_retry and self._jobs.progress.retry(job, Ended(job.id, job.attempt, {}, now, now))):
            state = ending.pop("state")
            job.own |= ending
            self._manager.end(job, state, now)

    def _output_taken(self, answer: OutputTaken) -> None:
        if attempt := self._attempts.get(answer.job):
            attempt.delivery.hear(answer)

    async def _leave(self) -> None:
        """Jobs stay on their engines only for a successor, and not if the user has called a halt."""
        if self._broker.config.resumable and not self._broker.lifetime.was_told_to_stop:
            return
        for attempt in self._attempts.values():
            self._jobs.control.cancel(attempt.job)
        deadline = trio.current_time() + _LEAVING_SECONDS
        while self._attempts and trio.current_time() < deadline:
            await trio.sleep(0.05)
        for attempt in self._attempts.values():
            self._broker.log.error(f"{attempt.title} could not be cancelled, and is left behind")


def _new_tag(job_id: int) -> str:
    return f"lwj-{job_id}-{os.urandom(5).hex()}"

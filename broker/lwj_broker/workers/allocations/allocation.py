"""One allocation of workers, from its submission to its last trace.

Its record is durable before the engine hears of it, and goes only after the engine has let go of it. So a
new broker knows of every allocation, and submits none again.
"""

import math
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import trio

from lwj.engines.engine import Engine, EngineJob, EngineState, Status
from lwj.errors import LwjError
from lwj_broker.core.log import Log
from lwj_broker.core.rounds import Rounds
from lwj_broker.executors.external.calls import call
from lwj_broker.executors.external.poller import Poller
from lwj_broker.workers.allocations import ending
from lwj_broker.workers.allocations.ending import Ending, Verdict
from lwj_broker.workers.allocations.tables import AllocationRecord, Tables
from lwj_broker.workers.pool import WorkerPool
from lwj_broker.workers.roster import Worker

JOIN_SECONDS = 600  # From the engine's start of it to its first worker.
LINGER_SECONDS = 30  # For its workers to leave when told to, and for it to end after them.
_CLEAN_DELAYS = (0, 1, 10, 60, 300, 900)


@dataclass(frozen=True)
class Services:
    pool: WorkerPool
    tables: Tables
    rounds: Rounds
    nursery: trio.Nursery
    log: Log


class Allocation:
    def __init__(
        self,
        record: AllocationRecord,
        engine_job: EngineJob,
        engine: Engine,
        poller: Poller,
        services: Services,
    ) -> None:
        """`engine_job` has an invitation unless an earlier broker asked for the allocation."""
        self.record = record
        self.status = Status(EngineState.WAITING)
        self.needed_time = trio.current_time()  # When a job last waited for it.
        self._engine_job = engine_job
        self._engine = engine
        self._poller = poller
        self._services = services
        self._pool = services.pool
        self._news = trio.Event()
        self._has_started = False
        self.drained: set[str] = set()  # Of the workers that it has had.
        self._deserted_time: float | None = None

    @property
    def title(self) -> str:
        return f"{self._engine_job.job['on']} job {self.record.engine_id or self.record.tag}"

    @property
    def workers(self) -> list[Worker]:
        return self._pool.roster.of(self.record.tag)

    @property
    def coming(self) -> int:
        """How many more workers it will bring."""
        is_over = self.record.cancel_cause or self.status.state is EngineState.ENDED
        if is_over or (self.record.ranks and not self.workers):
            return 0
        return max(self._engine_job.nodes - len(self.record.ranks), 0)

    @property
    def is_waiting(self) -> bool:
        return bool(self.coming and not self.record.ranks)

    def describe(self) -> dict[str, Any]:
        words = self.status.words if self.status.state is EngineState.WAITING else ""
        return {
            "id": self.record.engine_id,
            "tag": self.record.tag,
            "state": self._state(),
            "reason": self.record.cancel_cause or words or None,
            "asked_time": self.record.asked_time,
        }

    def hear(self, worker: Worker) -> None:
        """One of its workers has joined, lost its link or left."""
        if worker.rank not in self.record.ranks:
            self.record.ranks.append(worker.rank)
            self._save()
        if self._pool.is_drained(worker):
            self.drained.add(worker.name)
        if not worker.is_connected:
            self._poller.hurry()
        self._news.set()

    def note_work(self) -> bool:
        """It has been given a job. Returns whether that is news."""
        is_news, self.record.has_run_jobs = not self.record.has_run_jobs, True
        if is_news:
            self._save()
        return is_news

    def cancel(self, cause: str, verdict: Verdict = Verdict.FINE) -> None:
        """Its workers stop their jobs. It stays until the engine has confirmed its end."""
        if not self.record.cancel_cause:
            self.record.cancel_cause, self.record.verdict = cause, verdict
            self._save()
            self._pool.revoke(self.record.tag)
            self._news.set()
            for worker in self.workers:
                self._pool.dismiss(worker, cause, force=True)

    async def run(self, conclude: Callable[[Ending], object]) -> None:
        """`conclude` hears of its end, ahead of the clearing up."""
        try:
            how = await self._see_through()
        except LwjError as error:
            how = Ending(Verdict.SETBACK, str(error))
        except Exception as bug:  # What one engine answers must not take down every job's broker.
            self._services.log.error(f"following {self.title} failed\n{traceback.format_exc()}")
            how = Ending(
                Verdict.FAILURE, f"following {self.title} failed ({type(bug).__name__}); see lwj dmesg"
            )
        for worker in self.workers:
            if self.status.state is EngineState.ENDED:
                self._pool.write_off(worker, how.cause)
            else:
                self._pool.dismiss(worker, how.cause, force=True)
        self._pool.revoke(self.record.tag)
        self.record.cancel_cause, self.record.verdict = how.cause, Verdict.FINE  # It counts only once.
        self._save()
        conclude(how)
        await self._clean()
        self._services.tables.drop_allocation(self.record)
        self._services.rounds.wake()

    def _state(self) -> str:
        if self.workers and not self.record.cancel_cause:
            return "running"
        if not self.coming:
            return "ending"
        if not self.record.engine_id:
            return "submitting"
        return "starting" if self._has_started else "waiting"

    async def _see_through(self) -> Ending:
        committed = trio.Event()
        self._services.rounds.after_commit(committed.set)
        await committed.wait()
        if not self.record.engine_id:
            self.record.engine_id = await call(self._submit)
            self._save()
        if not (engine_id := self.record.engine_id):
            return Ending(Verdict.FINE, f"{self.title} was given up before the engine had it")
        self._poller.watch(engine_id, self._hear_status)
        try:
            await self._await_end()
        finally:
            self._poller.forget(engine_id)
        return await self._ending()

    def _submit(self) -> str | None:
        """Its turn may come late, when it is no longer wanted."""
        if not self._engine_job.invitation:
            return self._engine.recover(self._engine_job)
        return None if self.record.cancel_cause else self._engine.submit(self._engine_job)

    def _hear_status(self, status: Status) -> None:
        if self.status.state is not EngineState.ENDED:
            self.status = status
        self._news.set()

    async def _await_end(self) -> None:
        """A worker that is connected is alive, whatever the engine says."""
        is_cancelled, patience = False, 0.0
        while True:
            self._news = trio.Event()
            if self.status.state is EngineState.ENDED:
                if not (connected := [worker for worker in self.workers if worker.is_connected]):
                    return
                for worker in connected:
                    if not worker.is_leaving:
                        self._pool.dismiss(worker, f"{self.title} has ended", force=False)
                deadline = math.inf
            else:
                deadline = self._judge()
                if self.record.cancel_cause and not is_cancelled:
                    # An engine's signals reach lwj's processes too, and results might then be lost.
                    patience = patience or trio.current_time() + LINGER_SECONDS
                    if trio.current_time() < patience and any(each.is_connected for each in self.workers):
                        deadline = patience
                    else:
                        is_cancelled = await self._cancel_in_engine()
            with trio.move_on_at(deadline):
                await self._news.wait()

    def _judge(self) -> float:
        """Give it up if nothing more will come of it. Returns when to look again at the latest."""
        state, now = self.status.state, trio.current_time()
        self._has_started |= state is EngineState.RUNNING
        if state is EngineState.HOPELESS and not self.workers:
            cause = f"{self.title} would never start: {self.status.words}"
            self.cancel(f"{cause}; change what the source asks for", Verdict.FAILURE)
        is_linked = any(worker.is_connected for worker in self.workers)
        if self._has_started and state is EngineState.WAITING and not is_linked:
            verdict = Verdict.FINE if self.record.has_run_jobs else Verdict.SETBACK
            self.cancel(f"{self.title} was requeued by the engine", verdict)
        if self.record.cancel_cause or self.workers or not (self._has_started or self.record.ranks):
            self._deserted_time = None
            return math.inf
        self._deserted_time = self._deserted_time or now
        deadline = self._deserted_time + (LINGER_SECONDS if self.record.ranks else JOIN_SECONDS)
        if now < deadline:
            return deadline
        if self.record.ranks:
            verdict = Verdict.FINE if self.record.has_run_jobs else Verdict.UNUSED
            self.cancel(f"the workers of {self.title} have left", verdict)
        else:
            self.cancel(f"no worker of {self.title} joined in {JOIN_SECONDS} s", Verdict.FAILURE)
        return math.inf

    async def _cancel_in_engine(self) -> bool:
        try:
            await call(self._engine.cancel, self.record.engine_id)
        except LwjError:
            self._news = trio.Event()  # Try again after the next poll that is answered.
            return False
        self._poller.hurry()
        return True

    async def _ending(self) -> Ending:
        record = self.record
        if record.cancel_cause:
            return Ending(Verdict(record.verdict), record.cancel_cause)
        if not record.ranks:
            words = await call(self._engine.last_words, self._engine_job)
            return ending.without_workers(self.title, self._engine_job.job["on"], self.status, words)
        if self.status.was_killed:
            how = ending.killed(self.title, self.status)
            return how._replace(verdict=Verdict.FINE) if record.has_run_jobs else how
        return Ending(Verdict.FINE if record.has_run_jobs else Verdict.UNUSED, f"{self.title} has ended")

    async def _clean(self) -> None:
        for delay in _CLEAN_DELAYS:
            await trio.sleep(delay)
            try:
                if self.record.engine_id and self.status.state is not EngineState.ENDED:
                    await call(self._engine.cancel, self.record.engine_id)
                await call(self._engine.clean, self._engine_job)
            except LwjError as error:
                trouble = error
            else:
                return
        self._services.log.error(f"{self.title} may be left behind: {trouble}")

    def _save(self) -> None:
        self._services.tables.put_allocation(self.record)
        self._services.rounds.wake()

"""One attempt of one job on an engine, from the submission to the last trace.

Each step is in the job's record before the next begins, so a new broker goes on from there:
`engine-tag`, `engine-id`, `engine-line` (of the result log), and `engine-verdict`.
"""

import math
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

import trio

from lwj.engines import result_log
from lwj.engines.engine import Engine, EngineJob, EngineState, Reader, Status
from lwj.errors import LwjError
from lwj.job import states
from lwj.output import spool
from lwj_broker.core.rounds import Rounds
from lwj_broker.engines import result
from lwj_broker.engines.delivery import Delivery
from lwj_broker.engines.poller import Poller
from lwj_broker.engines.result import Result
from lwj_broker.job.job import Job
from lwj_broker.job.manager import JobManager

T = TypeVar("T")

_SHORTEST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0
_GENTLE_SECONDS = 60
_LAST_TRIES = 10  # At reading the result log of a job that has ended.
_GAP = b"lwj: some output is missing here, for the engine did not keep it\n"
# A reader may block for as long as its job is silent, so it takes no turn from the other calls.
_READERS = trio.CapacityLimiter(math.inf)
_CALLS = trio.CapacityLimiter(4)


class ExternalAttempt:
    def __init__(
        self,
        job: Job,
        engine_job: EngineJob,
        engine: Engine,
        poller: Poller,
        delivery: Delivery,
        manager: JobManager,
        rounds: Rounds,
    ) -> None:
        self.job = job
        self.delivery = delivery
        self.was_accepted = "engine-id" in job.own
        self._is_inherited = "engine-tag" in job.own
        job.own["engine-tag"] = engine_job.tag
        self._engine_job = engine_job
        self._engine = engine
        self._poller = poller
        self._manager = manager
        self._rounds = rounds
        self._status = Status(EngineState.WAITING)
        self._news = trio.Event()
        self._ended = trio.Event()
        self._is_hopeless = False
        self._told: dict[str, Any] | None = None

    @property
    def title(self) -> str:
        return f"{self.job.get('on')} job {self.job.get('engine-id', self._engine_job.tag)}"

    @property
    def reason(self) -> str | None:
        words = self.was_accepted and (self._poller.trouble or self._status.words)
        return f"{self.title}: {words}" if words and self._status.state is EngineState.WAITING else None

    @property
    def deserves_retry(self) -> bool:
        """Another attempt would fare no better if the engine would not start this one."""
        return self.was_accepted and not self._is_hopeless

    async def run(self) -> Result:
        own = self.job.own
        stop_watching = self._manager.watch(self.job.id, lambda _: self._news.set())
        if "engine-verdict" not in own:
            try:
                own["engine-verdict"] = await self._see_through()
            except LwjError as error:
                own["engine-verdict"] = result.failure(str(error))
            await self._commit()
        stop_watching()
        self.delivery.close()
        ending: Result = own["engine-verdict"]
        errors = [*ending.get("errors", ()), *self.delivery.errors]
        try:
            await _call(self._engine.clean, self._engine_job)
        except LwjError as error:
            errors += [f"{self.title} is left behind: {error}"] * self.was_accepted
        return ending | ({"errors": errors} if errors else {})

    async def _see_through(self) -> Result:
        own = self.job.own
        await self._commit()
        if not self.was_accepted:
            await self.delivery.open_files()
            if (engine_id := await _call(self._submit)) is None:
                return result.cancellation(None, has_run=False)
            own["engine-id"] = engine_id
            self.was_accepted = True
            self._manager.changed(self.job)
            self._rounds.wake()
        self._poller.watch(own["engine-id"], self._hear)
        try:
            async with trio.open_nursery() as nursery:
                hopeless = await self._await_end(nursery)
        finally:
            self._poller.forget(own["engine-id"])
        if hopeless:
            self._is_hopeless = True
            return result.failure(f"{self.title} would never start: {hopeless}; change what it asks for")
        if "stopping" in own and (not self._told or self._status.was_killed or self._told["exit_code"]):
            return result.cancellation(self._told, has_run="running-time" in own)
        # An instance goes on after its runner has told all, and may have a warning at its end.
        has_told_all = self._told and not self._engine_job.is_instance
        words = "" if has_told_all else await _call(self._engine.last_words, self._engine_job)
        return result.of_end(self.title, self.job.get("on"), self._status, self._told, words)

    def _submit(self) -> str | None:
        """Its turn may come late. What an earlier broker may have sent must be found, even to cancel it."""
        is_unwanted = "stopping" in self.job.own and not self._is_inherited
        return None if is_unwanted else self._engine.submit(self._engine_job)

    async def _await_end(self, nursery: trio.Nursery) -> str | None:
        """Returns why the job could never have started, if that is so."""
        hopeless = None
        is_relayed = is_asked = is_cancelled = False
        while True:
            self._news = trio.Event()
            state = self._status.state
            if state is EngineState.HOPELESS:
                hopeless = self._status.words
            if state in (EngineState.RUNNING, EngineState.ENDED) and not is_relayed and not hopeless:
                is_relayed = True
                nursery.start_soon(self._relay)
            if state is EngineState.ENDED:
                self._ended.set()
                return hopeless
            if state is EngineState.RUNNING and not is_cancelled:  # Else it may only be on its way out.
                self._enter(states.STARTING, time.time())
            if "stopping" in self.job.own and not is_asked:
                is_asked = True
                await self._stop_gently()
                continue
            if (hopeless or "stopping" in self.job.own) and not is_cancelled:
                is_cancelled = await self._cancel()
            await self._news.wait()

    def _hear(self, status: Status) -> None:
        if self._status.state is not EngineState.ENDED:
            self._status = status
        self._news.set()  # Even after the end, for a cancel that failed waits for the next poll.

    async def _stop_gently(self) -> None:
        """An engine signals lwj's processes along with the tasks, whose last output might then be lost."""
        if self.job.state != states.RUNNING or self._engine_job.is_instance:
            return
        if await _call(self._engine.ask_to_stop, self._engine_job):
            with trio.move_on_after(_GENTLE_SECONDS):
                while self._status.state is not EngineState.ENDED:
                    self._news = trio.Event()
                    await self._news.wait()

    async def _cancel(self) -> bool:
        try:
            await _call(self._engine.cancel, self.job.own["engine-id"])
        except LwjError:
            self._news = trio.Event()  # Try again after the next poll that is answered.
            return False
        self._poller.hurry()
        return True

    async def _relay(self) -> None:
        pause, tries = _SHORTEST_PAUSE, _LAST_TRIES
        with closing(self._engine.reader(self._engine_job)) as reader:
            while not self._told and tries:
                had_ended = self._ended.is_set()
                try:
                    has_read = await self._read(reader)
                except LwjError:
                    tries -= had_ended
                    await trio.sleep(pause)
                    has_read = had_ended = False
                if had_ended and not has_read:
                    break
                pause = _SHORTEST_PAUSE if has_read else min(pause * 1.2, _LONGEST_PAUSE)
                with trio.move_on_after(0 if has_read else pause):
                    await self._ended.wait()
        self._poller.hurry()

    async def _read(self, reader: Reader) -> bool:
        lines = await trio.to_thread.run_sync(reader.read, limiter=_READERS, abandon_on_cancel=True)
        own = self.job.own
        for number, entry in filter(None, map(result_log.decode, lines)):
            last = own.get("engine-line", 0)
            if number <= last:
                continue
            gap = [(spool.NOTE, 0, _GAP)] if number > last + 1 else []
            if records := gap + entry.get("records", []):
                await self.delivery.send(number, records)
            if "result" in entry:
                self._told = entry["result"]
                break
            self._enter(states.STARTING, entry.get("running", time.time()))
            self._enter(states.RUNNING, entry.get("running", time.time()))
            own["engine-line"] = number
            self._manager.table.save(self.job)
        return bool(lines)

    def _enter(self, state: str, when: float) -> None:
        if states.NUMBERS[self.job.state] < states.NUMBERS[state]:
            own = self.job.own
            own[f"{state}-time"] = when
            own["starting-time"] = min(own["starting-time"], when)
            self._manager.move(self.job, state)
            self._rounds.wake()

    async def _commit(self) -> None:
        self._manager.table.save(self.job)
        committed = trio.Event()
        self._rounds.after_commit(committed.set)
        await committed.wait()


async def _call(function: Callable[..., T], *arguments: object) -> T:
    return await trio.to_thread.run_sync(function, *arguments, limiter=_CALLS, abandon_on_cancel=True)

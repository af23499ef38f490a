"""One attempt of one job on an engine, from the submission to the last trace.

Each step is in the job's `EngineProgress` before the next begins, so a new broker goes on from there.
"""

import math
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import trio

from lwj.engines import result_log
from lwj.engines.engine import Engine, EngineJob, EngineState, Reader, Status
from lwj.errors import LwjError
from lwj.messages.stdio import Input
from lwj.output import spool
from lwj_broker.core.rounds import Rounds
from lwj_broker.executors.external import results
from lwj_broker.executors.external.calls import call
from lwj_broker.executors.external.delivery import Delivery
from lwj_broker.executors.external.forwarding import Forwarding
from lwj_broker.executors.external.poller import Poller
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import STOP_REASONS, EngineProgress, Fields, Job, Phase, Result, StopCause
from lwj_broker.job.retries import after_lost_output

_SHORTEST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0
_GENTLE_SECONDS = 60
_LAST_TRIES = 10  # At reading the result log of a job that has ended.
_GAP = "some output is missing here, for the engine did not keep it"
# A reader may block for as long as its job is silent, so it takes no turn from the other calls.
_READERS = trio.CapacityLimiter(math.inf)


class ExternalAttempt:
    def __init__(
        self,
        job: Job,
        engine_job: EngineJob,
        engine: Engine,
        poller: Poller,
        delivery: Delivery,
        lifecycle: Lifecycle,
        rounds: Rounds,
        keep_values: Callable[[Job, Fields], object],
        *,
        is_inherited: bool,
    ) -> None:
        self.job = job
        self.delivery = delivery
        self._is_inherited = is_inherited
        self._engine_job = engine_job
        self._engine = engine
        self._poller = poller
        self._lifecycle = lifecycle
        self._rounds = rounds
        self._keep_values = keep_values
        self._status = Status(EngineState.WAITING)
        self._news = trio.Event()
        self._polled = trio.Event()
        self._ended = trio.Event()
        self._told: Result | None = None
        self._forwarding = Forwarding(job, engine_job, engine, lifecycle)
        self._input_failure: str | None = None

    @property
    def title(self) -> str:
        return f"{self.job.spec.engine} job {self._progress.id or self._progress.tag}"

    @property
    def reason(self) -> str | None:
        words = self._progress.id and (self._poller.trouble or self._status.words)
        return f"{self.title}: {words}" if words and self._status.state is EngineState.WAITING else None

    @property
    def _progress(self) -> EngineProgress:
        assert self.job.attempt.engine
        return self.job.attempt.engine

    def wake(self) -> None:
        """The job is to be stopped."""
        self._news.set()

    async def feed(self, order: Input, answer: Callable[[bool], object]) -> None:
        """The answer says whether more is wanted. A job whose input cannot reach it is ended."""
        try:
            await self._forwarding.forward(order)
        except LwjError as error:
            self._input_failure, self._forwarding.is_over = str(error), True
            self._news.set()
        answer(not self._forwarding.is_over)

    async def run(self) -> Result | None:
        """Returns None if the instance was stopped before the engine started the job."""
        if (result := self.job.attempt.result) is None:
            try:
                result = await self._see_through()
            except LwjError as error:
                result = results.failure(str(error), is_final=not self._progress.id)
            self._forwarding.is_over = True  # At once, or a piece of input could be saved over the result.
            self._lifecycle.track(self.job, self._progress, result)
            await self._commit()
        self._forwarding.is_over = True
        stop = self.job.attempt.stop
        self.delivery.close(STOP_REASONS[stop] if stop and not result.tasks_finished else result.reason)
        errors = [*result.errors, *self.delivery.errors]
        try:
            await call(self._engine.clean, self._engine_job)
        except LwjError as error:
            if self._progress.id:
                errors.append(f"{self.title} is left behind: {error}")
        if self.job.attempt.stop is StopCause.SHUTDOWN and self.job.phase is Phase.PENDING and not self._told:
            return None
        return after_lost_output(result._replace(errors=tuple(errors)))

    async def _see_through(self) -> Result:
        attempt = self.job.attempt
        await self._commit()
        if (engine_id := self._progress.id) is None:
            await self.delivery.open_files()
            if (engine_id := await call(self._submit)) is None:
                return results.of_stop(None, has_run=False)
            self._lifecycle.track(self.job, self._progress._replace(id=engine_id))
        self._poller.watch(engine_id, self._hear)
        try:
            async with trio.open_nursery() as nursery:
                hopeless = await self._await_end(nursery)
        finally:
            self._poller.forget(engine_id)
        if hopeless:
            reason = f"{self.title} would never start: {hopeless}; change what it asks for"
            return results.failure(reason, is_final=True)
        if self._input_failure:
            cause = f"standard input cannot reach {self.title}: {self._input_failure}"
            return results.failure(f"{cause}; add </dev/null if the job needs none", is_final=True)
        if attempt.stop:
            return results.of_stop(self._told, has_run=bool(attempt.running_time or self._told))
        # An instance goes on after its runner has told all, and may have a warning at its end.
        has_told_all = self._told and not self._engine_job.is_instance
        words = "" if has_told_all else await call(self._engine.last_words, self._engine_job)
        return results.of_end(self.title, str(self.job.spec.engine), self._status, self._told, words)

    def _submit(self) -> str | None:
        """Its turn may come late. What an earlier broker may have sent must be found, even to cancel it."""
        is_unwanted = self.job.attempt.stop and not self._is_inherited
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
                self._enter(Phase.STARTING, time.time())
            if self.job.attempt.stop and not is_asked:
                is_asked = True
                await self._stop_gently()
                continue
            if (hopeless or self._input_failure or self.job.attempt.stop) and not is_cancelled:
                is_cancelled = await self._cancel()
            await self._news.wait()

    def _hear(self, status: Status) -> None:
        if self._status.state is not EngineState.ENDED:
            self._status = status
        self._polled.set()
        self._news.set()  # Even after the end, for a cancel that failed waits for the next poll.

    async def _stop_gently(self) -> None:
        """An engine signals lwj's processes along with the tasks, whose last output might then be lost."""
        if self.job.phase is Phase.PENDING and self.job.attempt.stop is StopCause.SHUTDOWN:
            # It will be queued again unless it has started, so an old answer will not do.
            self._polled = trio.Event()
            self._poller.hurry()
            await self._polled.wait()
        if self.job.phase is not Phase.RUNNING or self._engine_job.is_instance:
            return
        if await call(self._engine.ask_to_stop, self._engine_job):
            with trio.move_on_after(_GENTLE_SECONDS):
                while self._status.state is not EngineState.ENDED:
                    self._news = trio.Event()
                    await self._news.wait()

    async def _cancel(self) -> bool:
        try:
            await call(self._engine.cancel, self._progress.id)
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
        for number, entry in filter(None, map(result_log.decode, lines)):
            last = self._progress.line
            if number <= last:
                continue
            gap = [spool.note(_GAP)] if number > last + 1 else []
            if records := gap + entry.get("records", []):
                await self.delivery.send(number, records)
            if "values" in entry:
                self._keep_values(self.job, entry["values"])
            if "result" in entry:
                self._take_result(entry["result"])
                break
            self._enter(Phase.RUNNING, entry.get("running", time.time()))
            self._lifecycle.track(self.job, self._progress._replace(line=number))
        return bool(lines)

    def _take_result(self, fields: dict[str, Any]) -> None:
        self._told, self._forwarding.is_over = results.of_runner(fields), True
        for there in fields.get("attempts", ()):
            self._lifecycle.locate(self.job, there["hosts"], there["gpus"], there["completing_time"])

    def _enter(self, phase: Phase, when: float) -> None:
        if self.job.phase < phase:
            starting_time = min(self.job.attempt.starting_time or when, when)
            self._lifecycle.start(self.job, phase, starting_time, when if phase is Phase.RUNNING else None)

    async def _commit(self) -> None:
        committed = trio.Event()
        self._rounds.after_commit(committed.set)
        await committed.wait()

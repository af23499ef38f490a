"""Forwarding a client's input to a job that runs on an engine."""

import trio

from lwj.engines.engine import Engine, EngineJob
from lwj.errors import LwjError
from lwj.messages.stdio import Input
from lwj_broker.executors.external.calls import call
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Job

_PAUSE = 0.2
_PAUSE_AFTER_ERROR = 1
_MOST_ERRORS = 10  # The first few may only mean that the job has just ended.


class Forwarding:
    def __init__(self, job: Job, engine_job: EngineJob, engine: Engine, lifecycle: Lifecycle) -> None:
        self.is_over = False
        self._job = job
        self._engine_job = engine_job
        self._engine = engine
        self._lifecycle = lifecycle
        self._turn = trio.StrictFIFOLock()

    async def forward(self, order: Input) -> None:
        """Return when the nodes have the bytes, or the job is over. Raises `LwjError`."""
        attempt, errors = self._job.attempt, 0
        async with self._turn:
            assert attempt.engine
            number, sender = attempt.engine.inputs + 1, (order.writer, order.serial)
            while attempt.engine.last_input != sender and not self.is_over:
                try:
                    is_sent = await call(self._engine.send_input, self._engine_job, number, order.data)
                except LwjError:
                    if (errors := errors + 1) > _MOST_ERRORS and not self.is_over:
                        raise
                    await trio.sleep(_PAUSE_AFTER_ERROR)
                    continue
                if is_sent and not self.is_over:
                    progress = attempt.engine._replace(inputs=number, last_input=sender)
                    self._lifecycle.track(self._job, progress)
                else:
                    await trio.sleep(_PAUSE)

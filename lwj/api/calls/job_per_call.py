"""Each call is a job. The job's own retries repeat it, and its future is done when the job has ended."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from lwj.api.calls import connection
from lwj.api.calls.call import Call, Invocation, Reply, read_replies
from lwj.api.calls.connection import Message, Stream, Task
from lwj.api.calls.workers import Worker, Workers
from lwj.api.future import Future


@dataclass
class _Progress:
    call: Call
    attempt: int = 0
    replies: dict[int, Message] = field(default_factory=dict)  # Of that attempt, by task.
    error: BaseException | None = None  # Why that attempt could not make the call.


class JobPerCall(Workers):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._calls: dict[Worker, _Progress] = {}

    def submit_array(
        self, name: str, invocations: Sequence[Invocation], params: Sequence[Mapping[str, object]]
    ) -> list[Future[Any]]:
        """One array, with a job for each call."""
        calls = [Call(self._packer, invocation) for invocation in invocations]
        with self._lock:
            self._require_open()
            points = [{"params": dict(each)} for each in params]
            self._assign(calls, self._start("once", name, points=points))
        return [call.future for call in calls]

    def _add(self, call: Call, function: Callable[..., object]) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        self._assign([call], self._start("once", name))

    def _assign(self, calls: list[Call], workers: list[Worker]) -> None:
        for call, worker in zip(calls, workers, strict=True):
            self._calls[worker] = _Progress(call)
            call.future.job = worker.job
            call.on_cancel(partial(self._withdraw, call, worker))

    def _withdraw(self, call: Call, worker: Worker) -> None:
        with self._lock:
            call.begin()
        self._cancel_jobs([worker.job.id])

    def _cancel_waiting(self) -> None:
        with self._lock:
            calls = {worker.job.id: progress.call for worker, progress in self._calls.items()}
            for call in calls.values():
                call.on_cancel(None)  # One request does for all.
        self._cancel_jobs([job_id for job_id, call in calls.items() if call.future.cancel()])

    def _serve(self, worker: Worker, task: Task, stream: Stream) -> None:
        with self._lock:
            progress = self._calls[worker]
            is_wanted = progress.call.begin()
            if task.attempt > progress.attempt:
                progress.attempt, progress.replies, progress.error = task.attempt, {}, None
            replies = progress.replies
        if not is_wanted:
            return
        if error := self._prepare(worker, stream):
            progress.error = error
        else:
            try:
                message = progress.call.message()
            except Exception as unpicklable:
                progress.error = unpicklable
            else:
                replies[task.rank] = connection.ask(stream, message)
        connection.say_goodbye(stream)

    def _finish(self, worker: Worker) -> Iterable[tuple[Call, Reply]]:
        progress = self._calls.pop(worker)
        wanted = [progress.call] if progress.call.begin() else []
        return ((call, _reply(worker, progress)) for call in wanted)


def _reply(worker: Worker, progress: _Progress) -> Reply:
    job, replies = worker.listing, progress.replies
    if job and not worker.loss and job["attempt"] == progress.attempt:
        result, error = read_replies((replies[rank] for rank in sorted(replies)), job["id"])
        if error := error or progress.error:
            return None, error
        if 0 in replies and not job["exit_code"]:
            return result, None
    return None, worker.error("gave no result")

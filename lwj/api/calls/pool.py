"""The warm pool. Calls wait here, and a worker gets the next only when it has answered the last.

So a call can be cancelled until it runs, never waits behind a slow one, and dies alone with its worker.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from lwj.api.calls import connection
from lwj.api.calls.call import Call, Reply, WorkerError, read_replies
from lwj.api.calls.connection import Stream, Task
from lwj.api.calls.echo import echo
from lwj.api.calls.listener import start_thread
from lwj.api.calls.workers import Worker, Workers
from lwj.errors import LwjError
from lwj.job import states

_NAME = "python-pool"
_MOST_FAILED_STARTS = 3  # In a row. Then the pool makes do with the workers that it has.
_SECONDS_TO_DIE = 30  # For a job that has hung up. Then it is cancelled.


@dataclass(frozen=True)
class Limits:
    max_workers: int
    max_tasks_per_child: int | None
    idle_timeout: float
    retries: int


class Pool(Workers):
    def __init__(self, limits: Limits, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._limits = limits
        self._waiting: OrderedDict[Call, None] = OrderedDict()
        self._running = 0
        # The last to have worked is woken first, so that those which are not needed reach their timeout.
        self._idle: list[threading.Condition] = []
        self._leaving: set[Worker] = set()
        self._failed_starts = 0
        self._breakage: WorkerError | None = None

    def shutdown(self, *, cancel_futures: bool = False) -> None:
        super().shutdown(cancel_futures=cancel_futures)
        with self._lock:
            self._cancel_queued_workers()
            self._wake_all()

    # The queue of calls.

    def _add(self, call: Call, function: Callable[..., object]) -> None:
        if self._breakage:
            raise WorkerError(str(self._breakage)) from self._breakage.__cause__
        call.on_cancel(partial(self._withdraw, call))
        self._waiting[call] = None
        if self._idle:
            self._idle.pop().notify()
        try:
            self._grow(may_start_instance=True)
        except BaseException:
            del self._waiting[call]
            raise

    def _withdraw(self, call: Call) -> None:
        with self._lock:
            self._waiting.pop(call, None)
            call.begin()
            if not self._running:
                self._cancel_queued_workers()

    def _cancel_waiting(self) -> None:
        with self._lock:
            calls = list(self._waiting)
        for call in reversed(calls):
            call.future.cancel()

    def _take(self, worker: Worker, attempt: int, wakeup: threading.Condition) -> Call | None:
        """Wait for the next call. None means that the worker is to leave, or has died."""
        with self._lock:
            is_needed = True
            while not worker.has_ended(attempt):
                while self._waiting:
                    call, _ = self._waiting.popitem(last=False)
                    if call.begin():
                        call.future.job = worker.job
                        self._running += 1
                        return call
                if self._is_shut_down or self._breakage or not is_needed:
                    self._leaving.add(worker)
                    break
                self._idle.append(wakeup)
                is_needed = wakeup.wait(min(self._limits.idle_timeout, threading.TIMEOUT_MAX))
                if not is_needed and wakeup in self._idle:
                    self._idle.remove(wakeup)
            return None

    def _complete(self, call: Call, reply: Reply, *, was_unread: bool = False) -> None:
        """Settle its future, or queue it again."""
        with self._lock:
            self._running -= 1
            if was_unread:
                call.was_unread = True
            elif reply[1] is not None:
                call.failures += 1
            may_repeat = reply[1] is not None and call.failures <= self._limits.retries
            if may_repeat and not (self._is_terminated or self._breakage):
                self._waiting[call] = None
                self._waiting.move_to_end(call, last=False)
                self._wake_all()
                return
        self._settle(call, reply)

    def _take_all(self) -> list[Call]:
        calls = [call for call in self._waiting if call.begin()]
        self._waiting.clear()
        return calls

    def _wake_all(self) -> None:
        while self._idle:
            self._idle.pop().notify()

    # How many workers there are.

    def _grow(self, *, may_start_instance: bool) -> None:
        while (
            len(self._workers) < self._limits.max_workers
            and len(self._workers) - len(self._leaving) < len(self._waiting) + self._running
            and self._failed_starts < _MOST_FAILED_STARTS
        ):
            self._start("pool", _NAME, may_start_instance=may_start_instance)

    def _cancel_queued_workers(self) -> None:
        """Unless calls wait for them. Else each would start as another leaves, only to idle in its turn."""
        if not self._waiting:
            unneeded = {each for each in self._workers.values() if not each.is_connected} - self._leaving
            self._leaving |= unneeded
            self._cancel_jobs((each.job.id for each in unneeded), state=list(states.WAITING))

    def _attempt_ended(self, worker: Worker) -> None:
        self._wake_all()

    def _finish(self, worker: Worker) -> list[tuple[Call, Reply]]:
        error: LwjError = worker.error("ended before it could take a call")
        if not (worker.has_been_ready or worker in self._leaving):
            self._failed_starts += 1
        self._leaving.discard(worker)
        try:
            if not worker.loss:
                self._grow(may_start_instance=False)
        except LwjError as refusal:
            error = refusal
        if self._workers:
            return []
        self._failed_starts = 0
        return [(call, (None, error)) for call in self._take_all()]

    def _break(self, worker: Worker, error: WorkerError) -> None:
        """As with `ProcessPoolExecutor`, an initializer that raises is not tried again."""
        with self._lock:
            self._breakage, calls = error, self._take_all()
            self._cancel_queued_workers()
            self._cancel_jobs([worker.job.id])
            self._wake_all()
        for call in calls:
            self._settle(call, (None, error))

    # A worker's life.

    def _serve(self, worker: Worker, task: Task, stream: Stream) -> None:
        """Task 0's thread speaks for all tasks of the job."""
        with self._lock:
            is_wanted = worker not in self._leaving
            if is_wanted and not worker.is_echoed and "output" not in self._options:
                worker.is_echoed = True
                worker.users += 1
                start_thread(self._echo, worker)
        if not is_wanted:
            connection.say_goodbye(stream)
        elif error := self._prepare(worker, stream):
            self._break(worker, error)
            self._await_end(worker, task.attempt)
        elif streams := self._gather(worker, task):
            self._work(worker, task.attempt, streams)

    def _echo(self, worker: Worker) -> None:
        try:
            echo(self._uri, worker.job.id)
        finally:
            self._release(worker)

    def _gather(self, worker: Worker, task: Task) -> list[Stream] | None:
        """For task 0, all streams once their tasks are ready. The other threads wait until it is done."""
        tasks = [task._replace(rank=rank) for rank in range(task.ntasks)] if task.rank == 0 else None
        with self._changed:
            worker.ready_tasks.add(task)
            self._changed.notify_all()
            while not worker.has_ended(task.attempt):
                if tasks and worker.ready_tasks.issuperset(tasks):
                    worker.has_been_ready, self._failed_starts = True, 0
                    return [worker.streams[each] for each in tasks]
                self._changed.wait()
            self._changed.wait_for(lambda: tasks or task._replace(rank=0) not in worker.streams)
        return None

    def _work(self, worker: Worker, attempt: int, streams: list[Stream]) -> None:
        wakeup, calls_left = threading.Condition(self._lock), self._limits.max_tasks_per_child or -1
        while calls_left and self._make_next_call(worker, attempt, streams, wakeup):
            calls_left -= 1
        with self._lock:
            if not calls_left:
                self._leaving.add(worker)
            self._cancel_queued_workers()
        connection.say_goodbye(*streams)

    def _make_next_call(
        self, worker: Worker, attempt: int, streams: list[Stream], wakeup: threading.Condition
    ) -> bool:
        if (call := self._take(worker, attempt, wakeup)) is None:
            return False
        try:
            message = call.message()
        except Exception as unpicklable:
            self._complete(call, (None, unpicklable))
            return True
        try:
            replies = connection.ask_all(streams, message)
        except (EOFError, OSError) as error:
            self._await_end(worker, attempt)
            # A socket is reset if its process dies with input unread. Believe that once: the input may kill.
            was_unread = isinstance(error, ConnectionError) and not call.was_unread
            self._complete(call, (None, worker.error("gave no result", attempt)), was_unread=was_unread)
            return False
        self._complete(call, read_replies(replies, worker.job.id))
        return True

    def _await_end(self, worker: Worker, attempt: int) -> None:
        with self._changed:
            while not self._changed.wait_for(lambda: worker.has_ended(attempt), _SECONDS_TO_DIE):
                self._cancel_jobs([worker.job.id])

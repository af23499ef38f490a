"""The jobs of one executor: submitting them, following them, and preparing their tasks.

Each task that calls in has a thread here, with blocking I/O. So a large value holds up no other worker.
"""

import os
import subprocess
import sys
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from signal import SIGTERM
from typing import Any

from lwj.api import submission
from lwj.api.calls import connection, pickling, preparation, script
from lwj.api.calls.call import Call, Invocation, Packer, Reply, WorkerError, read_replies
from lwj.api.calls.connection import SocketStream, Stream, Task
from lwj.api.calls.listener import Listener, start_thread
from lwj.api.future import Future
from lwj.api.interrupts import is_exiting_on_ctrl_c
from lwj.api.job import Job, job_at
from lwj.api.job_watcher import JobWatcher
from lwj.client import Body, Client, connect, locate, look_up
from lwj.errors import LwjError
from lwj.idset import IdSet
from lwj.job import outcome

_WORKER_MODULE = "lwj.api.worker"


@dataclass(eq=False)
class Worker:
    job: Job
    listing: Body | None = None
    loss: LwjError | None = None  # The job, or the instance, has gone.
    streams: dict[Task, Stream] = field(default_factory=dict)
    users: int = 1  # The threads that work with it, and the watcher until the job has ended.
    # In a pool:
    ready_tasks: set[Task] = field(default_factory=set)
    has_been_ready: bool = False
    is_echoed: bool = False

    @property
    def is_connected(self) -> bool:
        return not all(self.has_ended(task.attempt) for task in self.streams)

    def has_ended(self, attempt: int) -> bool:
        listing = self.listing
        return bool(self.loss or (listing and (listing["outcome"] or listing["attempt"] > attempt)))

    def error(self, what: str, attempt: int | None = None) -> WorkerError:
        """Say how the job ended, or that attempt of it."""
        if self.loss or not self.listing:
            return WorkerError(str(self.loss))
        job = self.listing
        if attempt and attempt < job["attempt"]:
            ended = job["attempts"][attempt - 1]
            reason = ended["reason"] or f"exited with exit code {ended['exit_code']}"
        else:
            reason = job["reason"] or ", ".join(words for _, words in outcome.task_groups(job["exit_status"]))
        return WorkerError(f"job {job['id']} {what}: {reason}; see lwj logs {job['id']}")


class Workers(ABC):
    start_method: str | None = None

    def __init__(
        self,
        uri: str,
        options: Mapping[str, object],
        packer: Packer,
        initializer: Invocation | None = None,
        python: str | None = None,
    ) -> None:
        if options.get("on"):
            raise LwjError("an Executor cannot reach an engine's job; use lwj workers add, or lwj start --on")
        self._uri = uri
        self._host = locate(uri)[0]
        self._options = options
        self._packer = packer
        self._initializer = initializer
        self._python = [python] if python else _python_on(self._host) if self._host else _this_python()
        # A bad option is refused here, not at the first call.
        submission.plan(self._python, options, uri)
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._workers: dict[int, Worker] = {}
        self._watcher = JobWatcher(uri)
        self._listener: Listener | None = None
        self._finishing = 0  # Jobs that have ended, and whose futures are being settled.
        self._is_shut_down = self._is_terminated = False
        # Callbacks run one at a time, as `ProcessPoolExecutor`'s do.
        self._callback_lock = threading.RLock()
        self._callback_thread: int | None = None
        _ALL.add(self)

    def submit(self, invocation: Invocation) -> Future[Any]:
        try:
            call = Call(self._packer, invocation)
        except Exception as error:
            self._require_open()
            future: Future[Any] = Future()
            future.set_exception(error)
            return future
        try:
            with self._lock:
                self._require_open()
                self._add(call, invocation[0])
        except BaseException:
            call.release()
            raise
        return call.future

    def shutdown(self, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._is_shut_down = True
        if cancel_futures:
            self._cancel_waiting()

    def shutdown_soon(self) -> None:
        """For the garbage collector, which may have interrupted a thread that holds the lock."""
        if self._workers:
            start_thread(self.shutdown)

    def terminate(self, signal: int = SIGTERM) -> None:
        """Cancel the calls that wait, and the jobs of those that run."""
        self._is_terminated = True
        self.shutdown(cancel_futures=True)
        with self._lock:
            self._cancel_jobs(self._workers, signal=signal)

    def join(self) -> None:
        """Wait until all jobs have ended. A Ctrl-C meanwhile cancels them."""
        if self._callback_thread == threading.get_ident():
            return
        try:
            with self._changed:
                self._changed.wait_for(lambda: not (self._workers or self._finishing))
        except KeyboardInterrupt:
            self.terminate()
            raise

    @abstractmethod
    def _add(self, call: Call, function: Callable[..., object]) -> None:
        """Under the lock."""

    @abstractmethod
    def _cancel_waiting(self) -> None: ...

    @abstractmethod
    def _serve(self, worker: Worker, task: Task, stream: Stream) -> None:
        """In the task's thread. The stream is closed afterwards."""

    @abstractmethod
    def _finish(self, worker: Worker) -> Iterable[tuple[Call, Reply]]:
        """Under the lock, when its job has ended. What it returns is read and settled outside the lock."""

    def _attempt_ended(self, worker: Worker) -> None:  # noqa: B027
        """Under the lock."""

    def _require_open(self) -> None:
        if self._is_shut_down:
            raise RuntimeError("cannot schedule new futures after shutdown")
        if script.main_module.is_importing:
            raise RuntimeError(
                "a worker imports this script, so submit calls under if __name__ == '__main__'"
            )

    def _start(self, mode: str, name: str, *, may_start_instance: bool = True, **sweep: Any) -> list[Worker]:
        """Under the lock, so that no task calls in before its job is known."""
        self._listener = self._listener or Listener(self._uri, self._accept)
        caller = self._listener.name
        try:
            command = [*self._python, "-P", "-m", _WORKER_MODULE, caller, mode]
            plan = submission.plan(command, {"name": name, **self._options, **sweep}, self._uri)
            plan.request["caller"] = caller
            if mode == "pool":
                # A pool's worker is no result for `lwj wait --all`, and is useless without all its tasks.
                options = {"exit-on-error": True, **plan.request.get("options", {})}
                plan.request |= {"awaited": False, "options": options}
            with connect(self._uri) if may_start_instance else Client(self._uri) as client:
                ids = submission.send(client, plan)
            for job_id in ids:
                worker = self._workers[job_id] = Worker(job_at(self._uri, job_id))
                self._watcher.watch(job_id, partial(self._hear, worker))
        finally:
            self._close_if_unused()
        return [self._workers[job_id] for job_id in ids]

    def _close_if_unused(self) -> None:
        if self._listener and not self._workers:
            self._listener.close()
            self._listener = None

    def _cancel_jobs(self, ids: Iterable[int], *, signal: int = SIGTERM, **criteria: object) -> None:
        if chosen := str(IdSet(ids)):
            # If they or their instance have gone, the watcher says so.
            with suppress(LwjError), Client(self._uri) as client:
                body = {"jobs": {"ids": chosen, **criteria}, "signal": signal}
                client.call("job.cancel", body, repeatable=True)

    def _accept(self, task: Task, stream: Stream) -> None:
        with self._lock:
            worker = self._workers.get(task.job_id)
            if not worker or not worker.users or worker.has_ended(task.attempt):
                stream.close()
                return
            worker.streams[task] = stream
            worker.users += 1
        try:
            with suppress(EOFError, OSError):  # The job's end gives the reason.
                self._serve(worker, task, stream)
        finally:
            with self._changed:
                del worker.streams[task]
                self._changed.notify_all()
            stream.close()
            self._release(worker)

    def _release(self, worker: Worker) -> None:
        with self._lock:
            worker.users -= 1
            if worker.users:
                return
            del self._workers[worker.job.id]
            self._finishing += 1
            replies = self._finish(worker)
            self._close_if_unused()
        try:
            for call, reply in replies:
                self._settle(call, reply)
        finally:
            with self._changed:
                self._finishing -= 1
                self._changed.notify_all()

    def _hear(self, worker: Worker, news: Body | LwjError) -> None:
        with self._lock:
            if isinstance(news, LwjError):
                worker.loss = news
            else:
                worker.listing = news
            if ended := [stream for task, stream in worker.streams.items() if worker.has_ended(task.attempt)]:
                for stream in ended:
                    stream.interrupt()
                self._attempt_ended(worker)
                self._changed.notify_all()
        if isinstance(news, LwjError) or news["outcome"]:
            self._release(worker)

    def _prepare(self, worker: Worker, stream: Stream) -> WorkerError | None:
        """Make a task ready for calls, or return why it cannot be."""
        packer = self._packer
        tracker = preparation.resource_tracker_to_share() if isinstance(stream, SocketStream) else None
        first = preparation.Preparation(
            None if self._host else sys.path, packer.script, packer.by_name, tracker, self.start_method
        )
        steps: dict[str, Invocation | None] = {
            "start": (first, (), {}),
            "run the initializer": self._initializer,
        }
        for step, invocation in steps.items():
            if invocation is None:
                continue
            try:
                with pickling.inheritance():
                    message = packer.pack(invocation)
            except Exception as unpicklable:
                cause: BaseException | None = unpicklable
            else:
                cause = read_replies([connection.ask(stream, message)], worker.job.id)[1]
            if cause:
                error = WorkerError(f"job {worker.job.id} could not {step}: {type(cause).__name__}: {cause}")
                error.__cause__ = cause
                return error
        return None

    def _settle(self, call: Call, reply: Reply) -> None:
        """Never under the lock, for the future's callbacks run here."""
        with self._callback_lock:
            outer, self._callback_thread = self._callback_thread, threading.get_ident()
            try:
                call.settle(*reply)
            finally:
                self._callback_thread = outer


def _finish_before_exit() -> None:
    every = list(_ALL)
    for workers in every:
        if is_exiting_on_ctrl_c():
            workers.terminate()
        workers.shutdown()
    for workers in every:
        workers.join()


_ALL: weakref.WeakSet[Workers] = weakref.WeakSet()
os.register_at_fork(after_in_child=_ALL.clear)
# As `concurrent.futures` does. By the time of `atexit`, no more threads can be started.
threading._register_atexit(_finish_before_exit)  # type: ignore[attr-defined]


def _this_python() -> list[str]:
    """With flags such as `-O` and `-W`, which `spawn` passes on in the same way."""
    return [sys.executable, *subprocess._args_from_interpreter_flags()]  # type: ignore[attr-defined]


def _python_on(host: str) -> list[str]:
    """The one that has lwj there. Pickled code runs only on the version that pickled it."""
    there = look_up(host, "installation")
    theirs, ours = ("{}.{}".format(*version) for version in (there["python_version"], sys.version_info))
    if theirs != ours:
        cause = f"lwj on {host} has Python {theirs}, which cannot run functions of Python {ours}"
        raise LwjError(f"{cause}; use the same version on both hosts")
    if not there["has_cloudpickle"]:
        remedy = f"run there: {there['python']} -m pip install cloudpickle"
        raise LwjError(f"the executor extra is not installed on {host}; {remedy}")
    return [there["python"]]

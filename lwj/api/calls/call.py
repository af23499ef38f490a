"""A call, from its submission to its reply."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from lwj.api.calls import pickling
from lwj.api.calls.connection import Message
from lwj.api.calls.script import Script
from lwj.api.future import Future
from lwj.errors import LwjError
from lwj.limits import PICKLED_CALLS_BYTES

Invocation = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]
Reply = tuple[object, BaseException | None]  # The result, or what to raise.


class RemoteTraceback(Exception):  # noqa: N818
    """The cause that is set on a function's exception, so that its traceback is printed with it."""


class WorkerError(LwjError, BrokenProcessPool):
    """A job died, or could not start. Programs written for `ProcessPoolExecutor` catch the second base."""


class Packer:
    """Pickles the calls of one executor, and knows how much memory they hold."""

    def __init__(self, script: Script | None, *, by_name: bool) -> None:
        self.script = script
        self.by_name = by_name
        self._lock = threading.Lock()
        self._held = 0

    def pack(self, invocation: Invocation) -> Message:
        if self.script and not self.by_name:
            try:
                return pickling.CallPickler(None).message(invocation)
            except Exception:
                pass  # It may use a global such as a lock, which the worker can get by importing the script.
        return pickling.CallPickler(self.script).message(invocation)

    def snapshot(self, invocation: Invocation) -> Message | None:
        """A message that later changes to the arguments do not reach, unless too many are held already."""
        if self._held >= PICKLED_CALLS_BYTES:
            return None
        message = list(map(bytes, self.pack(invocation)))
        with self._lock:
            self._held += sum(map(len, message))
        return message

    def release(self, snapshot: Message) -> None:
        with self._lock:
            self._held -= sum(map(len, snapshot))


class Call:
    def __init__(self, packer: Packer, invocation: Invocation) -> None:
        """Raises whatever pickling does."""
        self.future: Future[Any] = Future()
        self.failures = 0
        self.was_unread = False  # Once, by a worker that was already dying.
        self._packer = packer
        self._snapshot = packer.snapshot(invocation)
        self._invocation = None if self._snapshot else invocation
        self._has_begun = False

    def on_cancel(self, action: Callable[[], None] | None) -> None:
        self.future._on_cancel = action

    def message(self) -> Message:
        return self._packer.pack(self._invocation) if self._invocation else self._snapshot or ()

    def begin(self) -> bool:
        """Under the executor's lock. False if it was cancelled, which those who wait for it now hear."""
        if not self._has_begun:
            self._has_begun = True
            self.future._on_cancel = None
            if not self.future.set_running_or_notify_cancel():
                self.release()
        return not self.future.cancelled()

    def settle(self, result: object, error: BaseException | None) -> None:
        self.release()
        if error is None:
            self.future.set_result(result)
        else:
            self.future.set_exception(error)

    def release(self) -> None:
        snapshot, self._snapshot, self._invocation = self._snapshot, None, None
        if snapshot:
            self._packer.release(snapshot)


def read_replies(replies: Iterable[Message], job_id: int) -> Reply:
    """Task 0's result, or the first exception of any task."""
    results = []
    for reply in replies:
        try:
            value, trace = pickling.load(reply)
        except BaseException as error:
            return None, error
        if trace is not None:
            return None, _exception(value, trace, job_id)
        results.append(value)
    return results[0] if results else None, None


def _exception(packed: Message, trace: str, job_id: int) -> BaseException:
    try:
        error: BaseException = pickling.load(packed)
    except Exception:
        error = LwjError(
            f"the function raised what cannot be pickled or rebuilt: {trace.strip().splitlines()[-1]}"
        )
    error.__cause__ = RemoteTraceback(f"in job {job_id}\n{trace}")
    return error

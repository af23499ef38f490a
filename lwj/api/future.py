"""The future of a call."""

import concurrent.futures
from collections.abc import Callable
from typing import TypeVar

from lwj.api.job import Job

_Result = TypeVar("_Result")


class Future(concurrent.futures.Future[_Result]):
    """What `Executor.submit` returns: a `concurrent.futures.Future` that knows its job."""

    job: Job | None = None
    """The job that makes the call. In a pool that is a worker, and it is `None` until one takes the call."""

    _on_cancel: Callable[[], None] | None = None

    def cancel(self) -> bool:
        is_cancelled = super().cancel()
        if is_cancelled and (on_cancel := self._on_cancel):
            on_cancel()
        return is_cancelled

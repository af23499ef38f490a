"""Python functions as jobs. `calls/` has the parts."""

import concurrent.futures
import multiprocessing
import operator
import signal
import weakref
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from multiprocessing.context import BaseContext
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from lwj import extras
from lwj.api import submission
from lwj.api.future import Future
from lwj.api.job import current_uri
from lwj.job.fields import BY_KEY
from lwj.job.keywords import JOB_KEYWORDS

if TYPE_CHECKING:
    from lwj.api.calls.call import Invocation
    from lwj.api.calls.workers import Workers

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

IDLE_SECONDS = 30
_DASK_CALLS = 1000  # How many calls Dask keeps submitted, where each is a job.


class Executor(concurrent.futures.Executor):
    """Runs functions in jobs, and stands in for `concurrent.futures.ProcessPoolExecutor`.

    With `max_workers` it is a warm pool: up to that many jobs make one call after another. A worker leaves
    after `max_tasks_per_child` calls, or when it has been idle for `idle_timeout` seconds. Another starts
    when it is needed. Without `max_workers`, each call is a job of its own.

    Every job runs `initializer(*initargs)` first. `python` names the jobs' interpreter, if that is not yours.
    `mp_context` gives only the start method of the processes that calls start. The other keywords are the job
    options, as for `submit`, and hold for each job.
    """

    _imports_script = True

    def __init__(
        self,
        max_workers: int | None = None,
        mp_context: BaseContext | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        *,
        max_tasks_per_child: int | None = None,
        idle_timeout: float = IDLE_SECONDS,
        python: str | None = None,
        **options: object,
    ) -> None:
        with extras.needed("executor"):
            from lwj.api.calls import preparation, script
            from lwj.api.calls.call import Packer
            from lwj.api.calls.job_per_call import JobPerCall
            from lwj.api.calls.pool import Limits, Pool
        _check_count("max_workers", max_workers)
        _check_count("max_tasks_per_child", max_tasks_per_child)
        if not (isinstance(idle_timeout, int | float) and idle_timeout >= 0):
            raise ValueError(f"idle_timeout must be a number of seconds, not {idle_timeout!r}")
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")
        submission.check_keywords(options, JOB_KEYWORDS)

        packer = Packer(
            script.find() if self._imports_script else None, by_name=bool(max_workers or initializer)
        )
        first_call: Invocation | None = initializer and (
            preparation.initialize,
            (initializer, tuple(initargs)),
            {},
        )
        shared = (current_uri(), options, packer, first_call, python)
        if max_workers:
            retries = BY_KEY["retries"].check(options.get("retries") or 0)
            self._workers: Workers = Pool(
                Limits(max_workers, max_tasks_per_child, idle_timeout, retries), *shared
            )
        else:
            self._workers = JobPerCall(*shared)
        self._workers.start_method = (mp_context or multiprocessing).get_start_method(allow_none=True)
        self._max_workers = max_workers or _DASK_CALLS  # Dask reads it.
        weakref.finalize(self, self._workers.shutdown_soon).atexit = False

    def submit(
        self, fn: Callable[_Parameters, _Result], /, *args: _Parameters.args, **kwargs: _Parameters.kwargs
    ) -> Future[_Result]:
        """Queue the call `fn(*args, **kwargs)`.

        Its future raises the function's exception, with the job's traceback as the cause. If the job dies, it
        raises an `LwjError` with the reason, which is a `BrokenProcessPool` too.
        """
        return self._workers.submit((fn, args, kwargs))

    def map(
        self,
        fn: Callable[..., _Result],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        **more: Any,
    ) -> Iterator[_Result]:
        """As the built-in `map`, with all calls queued at once. `chunksize` of them travel as one."""
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        if chunksize == 1:
            return super().map(fn, *iterables, timeout=timeout, **more)
        from lwj.api.calls.pickling import Chunked

        arguments = zip(*iterables, strict=False)
        chunks = iter(lambda: list(islice(arguments, chunksize)), [])
        return _flattened(super().map(Chunked(fn), chunks, timeout=timeout, **more))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more calls, and let the jobs end. `cancel_futures` cancels the calls that have not begun.

        Leaving a `with` block does this and waits, and so does the program's exit. After a Ctrl-C, both
        cancel the jobs instead.
        """
        self._workers.shutdown(cancel_futures=cancel_futures)
        if wait:
            self._workers.join()

    def terminate_workers(self) -> None:
        """Shut down, and cancel all jobs at once. Calls that run are lost."""
        self._workers.terminate()

    def kill_workers(self) -> None:
        """As `terminate_workers()`, with SIGKILL in place of SIGTERM."""
        self._workers.terminate(signal.SIGKILL)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and issubclass(kind, KeyboardInterrupt):
            self.terminate_workers()
        self.shutdown()


def _check_count(name: str, count: int | None) -> None:
    """The errors are those of `ProcessPoolExecutor`."""
    if count is not None and operator.index(count) < 1:
        raise ValueError(f"{name} must be greater than 0")


def _flattened(chunks: Iterator[list[_Result]]) -> Iterator[_Result]:
    for chunk in chunks:
        yield from chunk

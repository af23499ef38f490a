"""Python functions as jobs. The call and its outcome travel through the KVS; `worker.py` is the far end."""

import concurrent.futures
import os
import pickle
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, ParamSpec, TypeVar

from lwj import extras
from lwj.api import jobs, worker
from lwj.api.job_watcher import JobWatcher
from lwj.client import Client, connect, locate, look_up
from lwj.errors import LwjError
from lwj.job import outcome, states

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class RemoteTraceback(Exception):  # noqa: N818
    """The cause that is set on a function's exception, so that its traceback is printed with it."""


class Executor(concurrent.futures.Executor):
    """Runs each call as a job with these options, which are those of `lwj.submit`.

    A future raises the function's exception, or `LwjError` if the job ended without an outcome.
    """

    def __init__(self, **options: object) -> None:
        with extras.needed("executor"):
            import cloudpickle
        if options.get("on"):
            raise LwjError("an Executor cannot reach an engine's job; run the program under lwj start --on")
        self._pickle = cloudpickle.dumps
        self._options = options
        self._uri = os.environ.get("FLUX_URI", "")
        self._host = locate(self._uri)[0]
        self._python = _python_on(self._host) if self._host else sys.executable
        # A bad option is refused here, not at the first call.
        jobs.request_for([self._python], options, self._uri)
        self._watcher = JobWatcher(self._uri)
        self._lock = threading.Lock()
        self._pending: set[Future[Any]] = set()
        self._is_shut_down = False

    def submit(
        self, fn: Callable[_Parameters, _Result], /, *args: _Parameters.args, **kwargs: _Parameters.kwargs
    ) -> Future[_Result]:
        # The worker needs the path to unpickle the call, so it is sent apart. Another host has its own.
        call = pickle.dumps((None if self._host else sys.path, self._pickle((fn, args, kwargs))))
        key = f"{worker.INBOX}.{os.urandom(12).hex()}"
        options = {"name": getattr(fn, "__name__", type(fn).__name__), **self._options}
        request = jobs.request_for([self._python, "-P", "-m", worker.__name__, key], options, self._uri)
        future: Future[_Result] = Future()
        with self._lock:
            if self._is_shut_down:
                raise RuntimeError("cannot schedule new futures after shutdown")
            job_id = self._queue(request, key, call)
            self._pending.add(future)
            # Still under the lock, or a shutdown in another thread would not wait for this call.
            future.add_done_callback(partial(self._done, job_id))
            self._watcher.watch(job_id, _Call(future, job_id, key))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._is_shut_down = True
            pending = list(self._pending)
        if cancel_futures:
            for future in pending:
                future.cancel()
        if wait:
            self._watcher.join()

    def _queue(self, request: dict[str, Any], key: str, call: bytes) -> int:
        with connect(self._uri) as client:
            client.call("kvs.commit", {"ops": [("put", key, call)]}, repeatable=True)
            try:
                return jobs.send(client, request)
            except LwjError:
                client.call("kvs.commit", {"ops": [("unlink", key, None)]})
                raise

    def _done(self, job_id: int, future: Future[Any]) -> None:
        with self._lock:
            self._pending.discard(future)
        if future.cancelled():
            with connect(self._uri) as client:
                client.call("job.cancel", {"jobs": {"ids": job_id}}, repeatable=True)


class _Call:
    """Keeps a future in step with its job."""

    def __init__(self, future: Future[Any], job_id: int, key: str) -> None:
        self._future = future
        self._job_id = job_id
        self._key = key
        self._has_begun = False

    def changed(self, job: dict[str, Any], client: Client) -> None:
        if job["state"] not in states.WAITING:
            self._begin()
        if job["outcome"]:
            outcomes = worker.read_outcomes(client, self._job_id)
            keys = (self._key, worker.outcomes_key(self._job_id))
            client.call("kvs.commit", {"ops": [("unlink", key, None) for key in keys]}, repeatable=True)
            self._settle(lambda: _result(job, outcomes))

    def lost(self, error: LwjError) -> None:
        self._begin()
        if not self._future.done():
            self._future.set_exception(error)

    def _begin(self) -> None:
        if not self._has_begun:
            self._has_begun = True
            self._future.set_running_or_notify_cancel()

    def _settle(self, get_result: Callable[[], object]) -> None:
        if self._future.cancelled():
            return
        try:
            result = get_result()
        except BaseException as error:
            self._future.set_exception(error)
        else:
            self._future.set_result(result)


def _python_on(host: str) -> str:
    """The one that has lwj there. Pickled code runs only on the version that pickled it."""
    there = look_up(host, "installation")
    theirs, ours = ("{}.{}".format(*version) for version in (there["python_version"], sys.version_info))
    if theirs != ours:
        cause = f"lwj on {host} has Python {theirs}, which cannot run functions of Python {ours}"
        raise LwjError(f"{cause}; use the same version on both hosts")
    if not there["has_cloudpickle"]:
        remedy = f"run there: {there['python']} -m pip install cloudpickle"
        raise LwjError(f"the executor extra is not installed on {host}; {remedy}")
    return str(there["python"])


def _result(job: dict[str, Any], outcomes: list[worker.Outcome]) -> object:
    if outcomes and not job["exit_code"]:
        return pickle.loads(outcomes[0][0])
    for packed, trace in outcomes:
        if trace is not None:
            raise _unpickle_error(packed, trace) from RemoteTraceback(f"in job {job['id']}\n{trace}")
    ends = ", ".join(words for _, words in outcome.task_groups(job["exit_status"]))
    raise LwjError(f"job {job['id']} gave no result: {job['reason'] or ends}; see lwj logs {job['id']}")


def _unpickle_error(packed: bytes, trace: str) -> BaseException:
    try:
        error: BaseException = pickle.loads(packed)
    except Exception:
        return LwjError(f"the function raised what cannot be pickled: {trace.strip().splitlines()[-1]}")
    return error

"""A back end for joblib, on a warm pool. Importing this registers it under the name `lwj`.

with joblib.parallel_config(backend="lwj", gpus_per_task=1):
    search.fit(X, y)
"""

import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from lwj import extras
from lwj.api.executor import Executor
from lwj.api.future import Future
from lwj.api.submission import check_keywords
from lwj.client import connect
from lwj.job import totals, views
from lwj.job.keywords import JOB_KEYWORDS

with extras.needed("joblib"):
    from joblib import register_parallel_backend
    from joblib.parallel import AutoBatchingMixin, ParallelBackendBase

_POOL_KEYWORDS = ("initializer", "initargs", "max_tasks_per_child", "idle_timeout", "python")
_KEYWORDS = (*JOB_KEYWORDS, *_POOL_KEYWORDS)
_RESOURCES = ("ntasks", "cores_per_task", "gpus_per_task", "mem")
# joblib makes the calls of a single worker in this process, which has no allocation.
_FEWEST_WORKERS = 2


class _Pool(Executor):
    _imports_script = False  # joblib's own processes do not, so its users' scripts need no guard.


class _WarmPool:
    """The latest pool serves the next loop too, if its workers would be the same."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._recipe: object = None
        self._pool: _Pool | None = None

    def get(self, n_jobs: int, options: dict[str, Any]) -> _Pool:
        # Arguments such as arrays cannot be compared with ==. The pool keeps them, so their ids stay theirs.
        comparable = {**options, "initargs": list(map(id, options.get("initargs", ())))}
        recipe = (n_jobs, comparable, os.getcwd(), dict(os.environ), list(sys.path))
        with self._lock:
            if not self._pool or recipe != self._recipe:
                initializer = options.get("initializer"), options.get("initargs", ())
                first = {"initializer": _initialize, "initargs": initializer}
                self._pool, self._recipe = _Pool(n_jobs, **{"name": "joblib", **options, **first}), recipe
            return self._pool

    def discard(self, pool: _Pool) -> None:
        with self._lock:
            if self._pool is pool:
                self._pool = None
        pool.terminate_workers()


class LwjBackend(AutoBatchingMixin, ParallelBackendBase):
    default_n_jobs = -1
    supports_retrieve_callback = True

    def __init__(self, nesting_level: int | None = None, **options: Any) -> None:
        check_keywords(options, _KEYWORDS)
        super().__init__(nesting_level=nesting_level)
        self._options = self._options_of_loop = options
        self._n_jobs = 0
        self._pool: _Pool | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.nesting_level, self._options)

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        """-1 is as many workers as the instance has room for."""
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        n_jobs = n_jobs or self.default_n_jobs
        return n_jobs if n_jobs > 0 else max(_room_for(self._options_of_loop) + 1 + n_jobs, _FEWEST_WORKERS)

    def configure(self, n_jobs: int = 1, parallel: Any = None, **given: Any) -> int:
        """`given` has the further keywords of `Parallel`, among those for joblib's own back ends."""
        self.parallel = parallel
        self._options_of_loop = self._options | {name: given[name] for name in given if name in _KEYWORDS}
        self._n_jobs = self.effective_n_jobs(n_jobs)
        self._pool = None
        return self._n_jobs

    def submit(self, func: Callable[[], Any], callback: Callable[[Any], object] | None = None) -> Future[Any]:
        pool = self._pool = self._pool or _warm_pool.get(self._n_jobs, self._options_of_loop)
        future = pool.submit(func)
        if callback:
            future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Future[Any]) -> Any:
        return future.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        if pool := self._pool:
            _warm_pool.discard(pool)
        self._pool = None

    def terminate(self) -> None:
        self._pool = None
        self.reset_batch_stats()


def _room_for(options: dict[str, Any]) -> int:
    job = views.job_of(views.check_request({name: options.get(name) for name in _RESOURCES}))
    needs = totals.totals(job)
    with connect() as client:
        ranks = [
            rank for rank in client.call("resource.list", repeatable=True)["ranks"] if not rank["reason"]
        ]
    room = 0
    for rank in ranks:
        has = {"ncores": rank["cores"], "ngpus": len(rank["gpus"]), "mem": rank["mem"]}
        room += min(int(has[name] / needs[name]) for name in has if needs[name])
    return room


def _initialize(initializer: Callable[..., object] | None, initargs: tuple[Any, ...]) -> None:
    """Unpickling this registers the back end in the worker, for the loops there that name it."""
    if initializer:
        initializer(*initargs)


def _rebuild(nesting_level: int | None, options: dict[str, Any]) -> LwjBackend:
    return LwjBackend(nesting_level, **options)


_warm_pool = _WarmPool()
os.register_at_fork(after_in_child=_warm_pool.forget)
register_parallel_backend("lwj", LwjBackend)

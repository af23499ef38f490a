"""Evaluator plug-ins, which fill in what a request leaves out and hear what its jobs used.

A plug-in is someone else's code in the broker: whatever it does wrong costs one submission at most.
"""

import copy
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from lwj.errors import LwjError, nearest, printable, quoted
from lwj.job import views
from lwj.job.totals import totals
from lwj.settings import Settings
from lwj_broker.job.describe import listing_of
from lwj_broker.job.feed import Changes
from lwj_broker.job.ingest.memory_history import AUTO, History, StoredNeeds
from lwj_broker.job.model import Job, Spec
from lwj_broker.job.queue import JobQueue
from lwj_broker.storage.store import Store

GROUP = "lwj.evaluators"
SETTING = "jobs.evaluator"
HISTORY = "history"


class Evaluator(Protocol):
    def evaluate(self, request: dict[str, Any]) -> Mapping[str, Any] | None: ...

    def report(self, record: dict[str, Any]) -> object: ...


class Evaluators:
    def __init__(self, queue: JobQueue, store: Store, log: Callable[[str], object]) -> None:
        self._queue = queue
        self._log = log
        self._history = History(StoredNeeds(store))
        self._plugins: dict[str, Evaluator] = {}

    def resolve(self, request: dict[str, Any], settings: Settings) -> dict[str, Any]:
        """Fill in the request. The history answers a `--mem auto` that the plug-in leaves open."""
        name, noted = settings[SETTING], {}
        if name == HISTORY:
            request.setdefault("mem", AUTO)
        elif name:
            answer = self._evaluate(name, request, settings)
            if request.get("mem") == AUTO and "mem" in answer:
                del request["mem"]
            request |= answer | request
            noted["evaluator"] = name
        if request.get("mem") == AUTO:
            learnt = self._history.evaluate(request)
            del request["mem"]
            if learnt:
                job = views.job_of(request)
                spec = Spec.parse(range(1), job | totals(job))
                request["mem"] = self._queue.most_memory(spec, learnt["mem"])
        return noted

    def hear(self, changes: Changes) -> None:
        for job in changes.ended:
            if (result := job.attempt.result) and result.peak_mem:
                self._history.report(listing_of(job))
            if name := job.spec.fields.get("evaluator"):
                self._report(name, job)

    def _evaluate(self, name: str, request: dict[str, Any], settings: Settings) -> dict[str, Any]:
        try:
            draft = copy.deepcopy(request)
            answer = self._plugin(name).evaluate(draft)
            if not isinstance(answer, Mapping | None):
                raise LwjError(f"it returned {quoted(answer)}, which is no mapping")
            return views.check_request({**draft, **(answer or {})})
        except (Exception, SystemExit) as error:
            remedy = f"correct it, or [jobs] evaluator in {settings.origin(SETTING)}"
            raise LwjError(f"the evaluator {quoted(name)} failed: {_cause(error)}; {remedy}") from None

    def _report(self, name: str, job: Job) -> None:
        try:
            self._plugin(name).report(copy.deepcopy(listing_of(job)))
        except (Exception, SystemExit) as error:
            self._log(f"the evaluator {quoted(name)} failed on the report of job {job.id}: {_cause(error)}")

    def _plugin(self, name: str) -> Evaluator:
        if name not in self._plugins:
            self._plugins[name] = _load(name)
        return self._plugins[name]


def _load(name: str) -> Evaluator:
    """An entry point names an evaluator, or a class or function that makes one."""
    from importlib import invalidate_caches
    from importlib.metadata import entry_points

    invalidate_caches()  # It may have been installed since the instance started.
    installed = entry_points(group=GROUP)
    if name not in installed.names:
        names = sorted({HISTORY, *installed.names})
        remedy = nearest(name, names, f"there are {', '.join(names)}")
        raise LwjError(f"{GROUP} has no such entry point ({remedy})")
    found = installed[name].load()
    evaluator: Evaluator = found() if isinstance(found, type) or not hasattr(found, "evaluate") else found
    return evaluator


def _cause(error: BaseException) -> str:
    return printable(str(error) if isinstance(error, LwjError) else f"{type(error).__name__}: {error}")

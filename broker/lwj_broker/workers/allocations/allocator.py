"""The sources that ask engines for workers.

workers.add {options, fields, check, dry_run, user_file, site_files, contents}
    Add a source. `options` are those of `lwj workers add`, and `fields` holds the submitter's environment
    as a job's request does. The reply has the source's `name`, whether it `is_new`, and its `longest_job`;
    with `dry_run`, it has only the `plan` of what the engine would get.
"""

import errno
import time
import traceback
from collections.abc import Callable, Collection, Hashable, Iterator
from itertools import count
from typing import Any

import trio

from lwj.engines.engine import Engine
from lwj.engines.registry import engine_for
from lwj.errors import LwjError, quoted
from lwj.settings import Settings
from lwj_broker.core.log import Log
from lwj_broker.core.rounds import Rounds, Timer
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.executors.external.calls import call
from lwj_broker.executors.external.poller import Poller
from lwj_broker.sched.scheduler import Scheduler
from lwj_broker.storage.store import Store
from lwj_broker.workers.allocations import policy
from lwj_broker.workers.allocations.allocation import Allocation, Services
from lwj_broker.workers.allocations.definition import Definition, define
from lwj_broker.workers.allocations.engine_source import EngineSource
from lwj_broker.workers.allocations.tables import SourceRecord, Tables
from lwj_broker.workers.pool import WorkerPool
from lwj_broker.workers.roster import Worker

PASS_SECONDS = 1.0
_PAUSE_PER_WORK = 50  # A pass that takes long puts off the next, so that passes take 2% of a core at most.
_LEAVING_SECONDS = 60

LoadSettings = Callable[[str | None, list[str], dict[str, bytes | None] | None], Settings]


class Allocator:
    taken_names: Callable[[], Collection[str]]  # Of all sources.

    def __init__(
        self,
        pool: WorkerPool,
        scheduler: Scheduler,
        store: Store,
        rounds: Rounds,
        nursery: trio.Nursery,
        log: Log,
        load_settings: LoadSettings,
    ) -> None:
        self.sources: dict[str, EngineSource] = {}
        self._scheduler = scheduler
        self._services = Services(pool, Tables(store), rounds, nursery, log)
        self._load_settings = load_settings
        self._pollers: dict[Hashable, Poller] = {}
        self._timer: Timer | None = None
        self._has_resumed = self._is_leaving = False
        sources, allocations = self._services.tables.load()
        for source in sources:
            self._take_on(source)
        for allocation in allocations:
            self.sources[allocation.source].take_on(allocation)

    def resume(self) -> None:
        """Go on where an earlier broker was."""
        if self._has_resumed:
            return
        self._has_resumed = True
        for source in list(self.sources.values()):
            for allocation in source.allocations.values():
                self._services.nursery.start_soon(source.follow, allocation)
            source.go_if_removed()
        self._set_timer(PASS_SECONDS)

    def hear(self, worker: Worker) -> None:
        for source in self.sources.values():
            if allocation := source.allocations.get(worker.tag):
                source.hear(allocation, worker)

    def has_allocations(self) -> bool:
        return any(source.unfinished for source in self.sources.values())

    def expects_workers(self) -> bool:
        """Whether some waiting job will get a worker with no help from the user."""
        return any(
            demand.placed or (demand.left and not source.is_stopped) for source, demand in self._plan()
        )

    def stop_asking(self) -> None:
        self._is_leaving = True

    async def shut_down(self) -> None:
        """Cancel every allocation. The next broker, if there is one, sees to those that would not go."""
        self.stop_asking()
        self.resume()
        for allocation in list(self._unfinished()):
            allocation.cancel("the instance was stopped")
        with trio.move_on_after(_LEAVING_SECONDS):
            while self.has_allocations():
                await trio.sleep(0.05)
        for allocation in self._unfinished():
            self._services.log.error(f"{allocation.title} could not be cancelled, and is left behind")

    @handles("workers.add", Effect.ADDS)
    def add(
        self,
        request: Request,
        options: dict[str, Any],
        fields: dict[str, Any],
        check: bool = True,
        dry_run: bool = False,
        user_file: str | None = None,
        site_files: list[str] | None = None,
        contents: dict[str, bytes | None] | None = None,
    ) -> dict[str, Any] | None:
        definition = define(options, fields, self._load_settings(user_file, site_files or [], contents))
        wanted: str | None = options.get("name")
        if dry_run:
            name = wanted or definition.option("on")
            engine_job = definition.engine_job(name, f"lwj-{name}-0")
            return {"plan": engine_for(engine_job).describe(engine_job)}
        name = self._name_for(definition, wanted)
        if name in self.sources or not check:
            return self._add(definition, wanted)
        request.hold()
        self._services.nursery.start_soon(self._check_and_add, request, definition, name, wanted)
        return None

    async def _check_and_add(
        self, request: Request, definition: Definition, name: str, wanted: str | None
    ) -> None:
        """A user who has not waited for the answer has given the source up."""
        engine_job = definition.engine_job(name, f"lwj-{name}-0")
        try:
            await call(engine_for(engine_job).check, engine_job)
            if request.is_open:
                request.reply(self._add(definition, wanted))
        except LwjError as error:
            request.fail(error)
        except Exception as bug:  # What one engine answers must not take down every job's broker.
            self._services.log.error(f"{request.topic} failed\n{traceback.format_exc()}")
            request.fail(LwjError(f"{request.topic} failed ({type(bug).__name__}); see lwj dmesg", errno.EIO))

    def _add(self, definition: Definition, wanted: str | None) -> dict[str, Any]:
        name = self._name_for(definition, wanted)
        if is_new := name not in self.sources:
            self._services.tables.declare()
            self._take_on(SourceRecord(name, definition)).save()
            self._services.log.info(f"source {name}: added")
            self._services.pool.reconsider()
            self._set_timer(0)
        return {"name": name, "is_new": is_new, "longest_job": definition.lifetime}

    def _name_for(self, definition: Definition, wanted: str | None) -> str:
        """A command that is repeated finds its source, and so does not double its --max."""
        for name, source in self.sources.items():
            if (
                wanted in (None, name)
                and not source.record.is_removed
                and source.record.definition.is_like(definition)
            ):
                return name
        taken = self.taken_names()
        if wanted in taken:
            remedy = "give another --name, or use lwj workers remove and wait until that source has gone"
            raise LwjError(f"the name {quoted(wanted)} is in use; {remedy}", errno.EEXIST)
        engine: str = definition.option("on")
        usual = (engine if number == 1 else f"{engine}-{number}" for number in count(1))
        return wanted or next(name for name in usual if name not in taken)

    def _take_on(self, record: SourceRecord) -> EngineSource:
        source = self.sources[record.name] = EngineSource(
            record, self._services, self._poller_for, self._forget
        )
        return source

    def _forget(self, source: EngineSource) -> None:
        del self.sources[source.name]
        self._services.pool.reconsider()

    def _poller_for(self, engine: Engine) -> Poller:
        if engine.cluster not in self._pollers:
            self._pollers[engine.cluster] = Poller(engine, self._services.nursery, self._services.log.error)
        return self._pollers[engine.cluster]

    def _unfinished(self) -> Iterator[Allocation]:
        return (allocation for source in self.sources.values() for allocation in source.unfinished)

    def _set_timer(self, seconds: float) -> None:
        if self.sources and self._has_resumed and not self._timer:
            self._timer = self._services.rounds.call_later(seconds, self._make_pass)

    def _plan(self) -> list[tuple[EngineSource, policy.Demand]]:
        if not (sources := list(self.sources.values())):
            return []
        free = (node.free for node in self._scheduler.nodes.values())
        demands = policy.plan(self._scheduler.waiting(), free, [source.offer() for source in sources])
        return list(zip(sources, demands, strict=True))

    def _make_pass(self) -> None:
        self._timer, began = None, time.thread_time()
        try:
            if not (self._is_leaving or self._services.rounds.is_stalled):
                busy_ranks = {rank for rank, node in self._scheduler.nodes.items() if node.usage_by_job}
                for source, demand in self._plan():
                    source.meet(demand, busy_ranks)
        finally:
            self._set_timer(max(PASS_SECONDS, _PAUSE_PER_WORK * (time.thread_time() - began)))

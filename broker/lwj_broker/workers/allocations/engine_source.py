"""One source: it asks its engine for what the policy calls for, and says why it does or does not."""

import os
import time
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import trio

from lwj.engines.engine import Engine
from lwj.engines.registry import engine_for
from lwj.errors import LwjError, counted
from lwj.resource.inventory import Inventory
from lwj.units import format_duration
from lwj_broker.executors.external.poller import Poller
from lwj_broker.workers.allocations.allocation import Allocation, Services
from lwj_broker.workers.allocations.backoff import Backoff
from lwj_broker.workers.allocations.definition import Shape
from lwj_broker.workers.allocations.ending import Ending, Verdict
from lwj_broker.workers.allocations.policy import Demand, Offer
from lwj_broker.workers.allocations.tables import AllocationRecord, SourceRecord
from lwj_broker.workers.roster import Worker

MOST_WAITING = 4  # Allocations of one source in its engine's queue.


class EngineSource:
    def __init__(
        self,
        record: SourceRecord,
        services: Services,
        poller_for: Callable[[Engine], Poller],
        on_gone: Callable[["EngineSource"], object],
    ) -> None:
        self.name = record.name
        self.record = record
        self.allocations: dict[str, Allocation] = {}  # By tag, oldest first.
        self.unfinished: set[Allocation] = set()  # Those too that have ended, and are being cleared up.
        self._definition = record.definition
        self._services = services
        self._pool = services.pool
        self._engine = engine_for(self._definition.engine_job(self.name, self.name))
        self._poller = poller_for(self._engine)
        self._on_gone = on_gone
        self._demand = Demand()
        self.keeps_local: bool = self._definition.option("keep_local") or record.is_removed

    # The `Source` interface.

    @property
    def is_removed(self) -> bool:
        return self.record.is_removed

    def shapes(self) -> list[Inventory] | None:
        most: int = self._definition.option("max") * self._definition.option("size")
        return [] if self.record.is_removed else [self._inventory()] * most

    def describe(self) -> dict[str, Any]:
        state, reason = self._state_and_reason()
        option, seen = self._definition.option, self.record.shape
        return {
            "name": self.name,
            "kind": option("on"),
            "state": state,
            "reason": reason,
            **{name: option(name) for name in ("max", "size", "walltime", "idle_timeout", "keep_local")},
            "cores": seen.cores if seen else option("cores"),
            "gpus": len(seen.gpus) if seen else option("gpus") or 0,
            "mem": seen.mem if seen else option("mem"),
            "longest_job": self._definition.lifetime,
            "allocations": [allocation.describe() for allocation in self.allocations.values()],
        }

    def pause(self) -> None:
        self.record.is_paused = True
        self.save()

    def resume(self) -> None:
        self.record.is_paused, self.record.backoff = False, Backoff()
        self.save()

    def remove(self, *, force: bool) -> None:
        self.record.is_removed = self.keeps_local = True
        self.save()
        cause = f"the source {self.name} was removed"
        for allocation in list(self.allocations.values()):
            if force or not allocation.workers:
                allocation.cancel(cause)
            else:
                self._pool.revoke(allocation.record.tag)
                for worker in allocation.workers:
                    self._pool.dismiss(worker, cause, force=False)
        self.go_if_removed()
        self._pool.reconsider()

    # For the allocator.

    @property
    def is_stopped(self) -> bool:
        return self.record.is_paused or self.record.is_removed

    def offer(self) -> Offer:
        option = self._definition.option
        return Offer(
            self._inventory(),
            option("size"),
            option("max"),
            [allocation.coming for allocation in self.allocations.values()],
            [rank for allocation in self.allocations.values() for rank in allocation.record.ranks],
            may_ask=not self.is_stopped and time.time() >= self.record.backoff.until,
        )

    def meet(self, demand: Demand, busy_ranks: Collection[int]) -> None:
        """Ask for one allocation at most, and withdraw those that have long been needed no more."""
        self._demand, now = demand, trio.current_time()
        for at, allocation in enumerate(list(self.allocations.values())):
            if not allocation.record.has_run_jobs and any(
                worker.has_run_jobs or worker.rank in busy_ranks for worker in allocation.workers
            ):
                self._note_work(allocation)
            if at not in demand.unneeded:
                allocation.needed_time = now
            elif allocation.is_waiting and now - allocation.needed_time >= self._definition.option(
                "idle_timeout"
            ):
                allocation.cancel(f"no job waits for {allocation.title} any more")
        is_submitting = any(not allocation.record.engine_id for allocation in self.allocations.values())
        if demand.new and not is_submitting and self._count_waiting() < self._most_waiting():
            self._ask()

    def hear(self, allocation: Allocation, worker: Worker) -> None:
        allocation.hear(worker)
        self._learn(worker.inventory)
        if worker.has_run_jobs:
            self._note_work(allocation)

    def take_on(self, record: AllocationRecord, invitation: str = "") -> Allocation:
        engine_job = self._definition.engine_job(self.name, record.tag, invitation)
        allocation = Allocation(record, engine_job, self._engine, self._poller, self._services)
        self.allocations[record.tag] = allocation
        self.unfinished.add(allocation)
        return allocation

    async def follow(self, allocation: Allocation) -> None:
        await allocation.run(partial(self._conclude, allocation))
        self.unfinished.remove(allocation)
        self.go_if_removed()

    def go_if_removed(self) -> None:
        if self.record.is_removed and not self.unfinished:
            self._services.tables.drop_source(self.record)
            self._on_gone(self)

    def save(self) -> None:
        self._services.tables.put_source(self.record)
        self._services.rounds.wake()

    def _inventory(self) -> Inventory:
        return self._definition.inventory(self.name, self.record.shape)

    def _learn(self, inventory: Inventory) -> None:
        """The largest so far counts, so that one small node does not get jobs refused."""
        known, seen = self.record.shape, Shape(inventory.cores, inventory.mem, inventory.gpus)
        if known is None or seen.size > known.size:
            self.record.shape = seen
            self.save()
            self._pool.reconsider()

    def _note_work(self, allocation: Allocation) -> None:
        if allocation.note_work() and self.record.backoff.setbacks and not self.record.is_paused:
            self.record.backoff = Backoff()
            self.save()

    def _count_waiting(self) -> int:
        return sum(allocation.is_waiting for allocation in self.allocations.values())

    def _most_waiting(self) -> int:
        return 1 if self.record.backoff.failures else MOST_WAITING

    def _ask(self) -> None:
        record = AllocationRecord(f"lwj-{self.name}-{os.urandom(5).hex()}", self.name, time.time())
        try:
            invitation = self._pool.invite(record.tag, self.name)
        except LwjError as error:
            self._back_off(str(error), record.asked_time, is_failure=False)
            return
        self._services.tables.put_allocation(record)
        self._services.nursery.start_soon(self.follow, self.take_on(record, invitation))

    def _conclude(self, allocation: Allocation, ending: Ending) -> None:
        del self.allocations[allocation.record.tag]
        verdict, cause = ending
        if verdict is Verdict.UNUSED:
            verdict = Verdict.FAILURE if self._demand.placed or self._demand.left else Verdict.FINE
            drained = ", ".join(sorted(allocation.drained))
            remedy = f"see lwj undrain for {drained}" if drained else "lwj jobs shows why they wait"
            cause = f"{allocation.title} ran none of the jobs that wait; {remedy}"
        if verdict is Verdict.FINE:
            self._services.log.info(f"source {self.name}: {ending.cause}")
        else:
            self._back_off(cause, allocation.record.asked_time, is_failure=verdict is Verdict.FAILURE)

    def _back_off(self, cause: str, asked_time: float, *, is_failure: bool) -> None:
        self._services.log.error(f"source {self.name}: {cause}")
        self.record.backoff.note(cause, asked_time, time.time(), is_failure=is_failure)
        self.record.is_paused |= self.record.backoff.keeps_failing
        self.save()

    def _state_and_reason(self) -> tuple[str, str]:
        record, backoff = self.record, self.record.backoff
        if record.is_removed:
            return "removing", f"waiting for the end of {counted(len(self.unfinished), 'allocation')}"
        if record.is_paused:
            cause = f"{backoff.failures} allocations in a row failed: {backoff.cause}"
            cause = cause if backoff.keeps_failing else "its user paused it"
            return "paused", f"{cause}; lwj workers resume {self.name} lets it ask again"
        if (delay := backoff.until - time.time()) > 0:
            return (
                "backing-off",
                f"it may ask again in {format_duration(max(round(delay), 1))}: {backoff.cause}",
            )
        earlier = f"; the last one failed: {backoff.cause}" if backoff.failures else ""
        return "active", self._reason() + earlier

    def _reason(self) -> str:
        demand, waiting = self._demand, self._count_waiting()
        jobs = counted(demand.placed + demand.left, "ready job")
        if self._poller.trouble and self.allocations:
            return f"the engine does not answer: {self._poller.trouble}"
        if demand.new and waiting >= self._most_waiting():
            return (
                f"it has {counted(waiting, 'allocation')} waiting for {jobs}, and asks again when one starts"
            )
        if demand.new:
            return f"asking for {counted(demand.new, 'more allocation')}, for {jobs}"
        if demand.left and len(self.allocations) >= self._definition.option("max"):
            present = counted(len(self.allocations), "allocation")
            return f"it has {present}, the most that --max allows, for {jobs}"
        if demand.left:
            return f"--max allows too few further allocations for {jobs}"
        if demand.placed:
            is_known = (
                self.record.shape or self._definition.option("cores") or self._definition.option("gpus")
            )
            if not is_known:
                return f"its first worker is to show how many it needs for {jobs}"
            return f"what it has asked for is enough for {jobs}"
        if demand.unfit:
            return f"its workers do not suit the {counted(demand.unfit, 'ready job')}"
        return "no job that is ready waits for a worker"

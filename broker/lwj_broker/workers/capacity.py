"""What the scheduler is told once there are workers: which nodes may come, and if the tree's run jobs."""

from collections.abc import Callable, Iterable, Iterator

from lwj.resource.inventory import Inventory
from lwj_broker.executors.shell import ShellExecutor
from lwj_broker.job.model import Phase
from lwj_broker.resource.service import ResourceService
from lwj_broker.sched.future_nodes import FutureNodes
from lwj_broker.sched.request import ResourceRequest
from lwj_broker.sched.scheduler import Scheduler
from lwj_broker.storage.store import Store
from lwj_broker.workers.invitations import BY_HAND, Invitations
from lwj_broker.workers.roster import Roster
from lwj_broker.workers.source import Source

# It has a row once the instance has had an invitation or a source.
_SCHEMA = "CREATE TABLE IF NOT EXISTS has_had_workers (flag INTEGER PRIMARY KEY)"


class Capacity:
    sources: Callable[[], Iterable[Source]]

    def __init__(
        self,
        store: Store,
        roster: Roster,
        invitations: Invitations,
        scheduler: Scheduler,
        resources: ResourceService,
        shells: ShellExecutor,
    ) -> None:
        store.declare(_SCHEMA)
        self._store = store
        self._roster = roster
        self._invitations = invitations
        self._scheduler = scheduler
        self._resources = resources
        self._shells = shells
        self._has_had_workers = bool(store.read("SELECT 1 FROM has_had_workers").fetchone())
        self.set_aside: list[Inventory] = []  # The instance's own ranks, while they run no jobs.
        self.is_up_to_date = True

    def reconsider(self) -> None:
        sources = list(self.sources())
        if not self._has_had_workers and (sources or self._invitations):
            self._has_had_workers = True
            self._store.write("INSERT INTO has_had_workers VALUES (1)")
        if not self._has_had_workers:
            return
        for inventory in self._own():
            if inventory.placeholders:
                self._scheduler.take_gpus(inventory._replace(placeholders=False))
        self.is_up_to_date = True
        if not all(source.keeps_local for source in sources):
            self._set_own_ranks_aside()
        elif self.set_aside:
            self._take_own_ranks_back()
        shapes = {source.name: source.shapes() for source in sources}
        is_open = None in shapes.values() or bool(self._invitations.count(BY_HAND))

        def awaits(request: ResourceRequest) -> bool:
            """With no source to go by, a GPU job waits rather than run on placeholders."""
            nodes = self._scheduler.nodes.values()
            return is_open or bool(request.gpus and not sources and not any(node.gpu_sizes for node in nodes))

        self._scheduler.expect(FutureNodes(lambda: self._inventories(shapes), awaits))

    def _inventories(self, shapes: dict[str, list[Inventory] | None]) -> Iterator[Inventory]:
        yield from self._own()
        for worker in self._roster.workers.values():
            if not (worker.is_leaving or shapes.get(worker.source or "")):
                yield worker.inventory
        for name, inventories in shapes.items():
            yield from (inventory._replace(name=name) for inventory in inventories or ())

    def _own(self) -> list[Inventory]:
        return [node.inventory for node in self._scheduler.nodes.values() if not node.inventory.name]

    def _set_own_ranks_aside(self) -> None:
        for inventory in self._own():
            self.set_aside.append(inventory)
            self._resources.lose(inventory.rank, "")

    def _take_own_ranks_back(self) -> None:
        ranks = {inventory.rank for inventory in self.set_aside}
        jobs = [job for job in self._shells.jobs() if not ranks.isdisjoint(job.attempt.ranks)]
        # Only their shells know the order of prefetched jobs, which have been recalled.
        self.is_up_to_date = not (
            self._shells.awaits_shells or any(job.phase is Phase.PENDING for job in jobs)
        )
        if self.is_up_to_date:
            while self.set_aside:
                self._resources.join(self.set_aside.pop(0))
            self._shells.readopt([[job] for job in jobs])

    def forget_rank(self, rank: int, _reason: str) -> None:
        self.set_aside = [inventory for inventory in self.set_aside if inventory.rank != rank]

"""The resource service on rank 0: it feeds the scheduler, lists ranks and GPUs, and drains them."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from lwj.errors import LwjError, nearest, quoted
from lwj.host.hostlocks import holder_id
from lwj.idset import IdSet
from lwj.resource.inventory import Inventory
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.job.model import Job
from lwj_broker.overlay.membership import Membership
from lwj_broker.resource import listing, worker_records
from lwj_broker.resource.box import users
from lwj_broker.resource.box.fair_share import Box
from lwj_broker.resource.box.memory import HostMemory
from lwj_broker.resource.box.notices import Notice
from lwj_broker.resource.drains import Drains
from lwj_broker.resource.sharing import Sharing
from lwj_broker.sched.scheduler import Scheduler

PROBE_TIMEOUT = 5


class ResourceService:
    active_jobs: Mapping[int, Job]

    def __init__(
        self,
        scheduler: Scheduler,
        drains: Drains,
        sharing: Sharing,
        memory: HostMemory,
        membership: Membership,
        rounds: Rounds,
    ) -> None:
        self._scheduler = scheduler
        self.drains = drains
        self._sharing = sharing
        self._memory = memory
        self._membership = membership
        self._rounds = rounds
        self._store = drains.store
        self._standby: dict[int, Inventory] = {}  # The tree's ranks that are up, but run no jobs.

    def join(self, inventory: Inventory) -> None:
        self._standby.pop(inventory.rank, None)
        self._scheduler.add_node(inventory, time.time())
        self.drains.restore(inventory)
        self._sharing.add(inventory)

    def settle_placeholders(self) -> None:
        """Once all ranks have joined: they are for an instance in which no rank has a GPU or a driver."""
        inventories = [node.inventory for node in self._scheduler.nodes.values()]
        if not all(inventory.placeholders for inventory in inventories):
            for inventory in filter(attrgetter("placeholders"), inventories):
                self._scheduler.take_gpus(inventory._replace(placeholders=False))

    def take_gpus(self, inventory: Inventory) -> None:
        """A rank that had none has found some."""
        self._scheduler.take_gpus(inventory)
        self.drains.restore(inventory)
        self._sharing.add(inventory)

    def lose(self, rank: int, _reason: str) -> None:
        self._sharing.remove(rank)
        self.drains.forget_node(rank)
        self._standby.pop(rank, None)
        if node := self._scheduler.nodes.get(rank):
            if not (node.inventory.name or rank in self._membership.lost):
                self._standby[rank] = node.inventory
            self._scheduler.remove_node(rank)

    @handles("resource.list")
    def list_ranks(self, request: Request, probe: bool = True, first_former: int | None = None) -> None:
        """Reply once the real GPUs have been looked at, or with what is known if a driver hangs.

        Workers that have left are listed from the rank `first_former` up.
        """

        def reply() -> None:
            self._memory.look()
            gauges = {rank: watch.gauges for rank, watch in self._sharing.watches.items()}
            measured = listing.measurements(gauges, self.active_jobs.values() if gauges else ())
            nodes, workers = self._scheduler.nodes, worker_records.read(self._store, first_former)
            request.reply(
                listing.describe(nodes, self._standby, workers, measured, self.drains, self._membership)
            )

        if probe:
            self._after_probes(request, reply)
        else:
            reply()

    @handles("resource.users")
    def list_users(self, request: Request) -> None:
        """Who holds and wants the GPUs of each host. Where they are not real, that is this instance alone."""

        def reply() -> None:
            watches = self._sharing.watches
            by_host: dict[str, Sequence[dict[str, Any]]] = {}
            for rank, node in self._scheduler.nodes.items():
                if rank in watches:
                    by_host[node.inventory.host] = watches[rank].outlook.users
                elif node.inventory.gpus:
                    by_host[node.inventory.label] = self._as_only_user(node.inventory)
            request.reply([user for listed in by_host.values() for user in listed])

        self._after_probes(request, reply)

    def _as_only_user(self, inventory: Inventory) -> list[dict[str, Any]]:
        holder, holdings = holder_id(""), self._sharing.loads.holdings(inventory.rank)
        holders = {gpu: holder for holding in holdings for gpu in holding.gpus}
        box = Box(time.time(), (), holders, (), {holder: Notice(holdings, self._scheduler.demand.gpu_jobs)})
        return users.describe(box, inventory.host, {gpu: gpu for gpu in holders})

    def _after_probes(self, request: Request, reply: Callable[[], None]) -> None:
        unanswered = set(self._sharing.watches)

        def answered(rank: int) -> None:
            unanswered.discard(rank)
            if not unanswered:
                reply()

        if unanswered:
            request.hold(self._rounds.call_later(PROBE_TIMEOUT, reply).cancel)
            for rank in unanswered:
                self._sharing.refresh(rank, partial(answered, rank))
        else:
            reply()

    @handles("resource.drain", Effect.CHANGES)
    def drain(self, request: Request, ranks: str | None, gpu: str | None, reason: str) -> None:
        for inventory, device in self._targets(ranks, gpu):
            self.drains.add_to(inventory, device, reason)

    @handles("resource.undrain", Effect.CHANGES)
    def undrain(self, request: Request, ranks: str | None, gpu: str | None) -> None:
        targets = self._targets(ranks, gpu)
        drained = [(each, device) for each, device in targets if device in self.drains.of(each)]
        paused = [
            self._scheduler.resume_gpu((each.rank, device)) for each, device in targets if device is not None
        ]
        if not (drained or any(paused)):
            whole = f"rank {ranks}" if targets[1:] else targets[0][0].label
            what = whole if gpu is None else f"GPU {quoted(gpu)}"
            raise LwjError(f"{what} is not drained; lwj resources shows what is")
        for inventory, device in drained:
            self.drains.remove(inventory, device)

    def _targets(self, ranks: str | None, gpu: str | None) -> list[tuple[Inventory, int | None]]:
        known = {rank: worker.inventory for rank, worker in worker_records.read(self._store).items()}
        known |= self._standby | {rank: node.inventory for rank, node in self._scheduler.nodes.items()}
        if ranks is None and (gpu is None or len(known) > 1):
            remedy = "give ranks, or --gpu NAME" if gpu is None else f"say whose GPU, of ranks {IdSet(known)}"
            raise LwjError(f"no rank given; {remedy}")
        parts = [str(IdSet(known))] if ranks is None else _parts(ranks)
        chosen = [inventory for part in parts for inventory in self._find(part, known)]
        return [(each, None if gpu is None else _gpu_named(gpu, each)) for each in chosen]

    def _find(self, text: str, known: dict[int, Inventory]) -> list[Inventory]:
        """A set of ranks, or the name of a worker, which may have left."""
        try:
            ranks = IdSet.parse(text)
        except ValueError:
            named = {each.name: each for each in known.values() if each.name}
            if text not in named:
                former = sorted(worker_records.read(self._store, 0).items())
                named = {worker.inventory.name: worker.inventory for _, worker in former} | named
            if text in named:
                return [named[text]]
            if named:
                remedy = nearest(text, list(named), "lwj resources lists them")
                raise LwjError(f"there is no worker {quoted(text)}; {remedy}") from None
            ranks = IdSet()
        if not ranks.ranges or any(rank not in known for rank in ranks):
            raise LwjError(f"there is no rank {quoted(text)}; choose from {IdSet(known)}")
        return [known[rank] for rank in ranks]


def _parts(text: str) -> list[str]:
    """Names may stand among ranks, with commas between."""
    try:
        IdSet.parse(text)
    except ValueError:
        return text.split(",")
    return [text]


def _gpu_named(name: str, inventory: Inventory) -> int:
    matches = [index for index, gpu in enumerate(inventory.gpus) if gpu.answers_to(name)]
    if len(matches) != 1:
        names = ", ".join(gpu.name for gpu in inventory.gpus)
        remedy = f"choose from {names}" if names else inventory.gpu_source
        raise LwjError(f"{inventory.label} has no GPU {quoted(name)}; {remedy}")
    return matches[0]

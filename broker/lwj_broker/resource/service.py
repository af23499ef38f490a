"""The resource service on rank 0: it feeds the scheduler, lists ranks and GPUs, and drains them."""

import time
from functools import partial
from operator import attrgetter

from lwj.errors import LwjError, quoted
from lwj.idset import IdSet
from lwj.resource.inventory import Inventory
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.overlay.membership import Membership
from lwj_broker.resource import listing
from lwj_broker.resource.drains import Drains
from lwj_broker.resource.sharing import Sharing
from lwj_broker.sched.scheduler import Scheduler

PROBE_TIMEOUT = 5


class ResourceService:
    def __init__(
        self,
        scheduler: Scheduler,
        drains: Drains,
        sharing: Sharing,
        membership: Membership,
        rounds: Rounds,
    ) -> None:
        self._scheduler = scheduler
        self._drains = drains
        self._sharing = sharing
        self._membership = membership
        self._rounds = rounds

    def join(self, inventory: Inventory) -> None:
        self._scheduler.add_node(inventory, time.time())
        self._drains.restore(inventory)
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
        self._drains.restore(inventory)
        self._sharing.add(inventory)

    def lose(self, rank: int, _reason: str) -> None:
        self._sharing.remove(rank)
        if rank in self._scheduler.nodes:
            self._scheduler.remove_node(rank)

    @handles("resource.list")
    def list_ranks(self, request: Request) -> None:
        """Reply once the real GPUs have been looked at, or with what is known if a driver hangs."""
        watches = self._sharing.watches
        unanswered = set(watches)

        def reply() -> None:
            used = {rank: watch.used_memory for rank, watch in watches.items()}
            request.reply(listing.describe(self._scheduler.nodes, used, self._drains, self._membership))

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
        for rank, device in self._targets(ranks, gpu):
            self._drains.add(rank, device, reason)

    @handles("resource.undrain", Effect.CHANGES)
    def undrain(self, request: Request, ranks: str | None, gpu: str | None) -> None:
        targets = self._targets(ranks, gpu)
        drained = [target for target in targets if self._drains.reason(*target)]
        paused = [
            self._scheduler.resume_gpu((rank, device)) for rank, device in targets if device is not None
        ]
        if not (drained or any(paused)):
            what = f"rank {ranks}" if gpu is None else f"GPU {quoted(gpu)}"
            raise LwjError(f"{what} is not drained; lwj resources shows what is")
        for rank, device in drained:
            self._drains.remove(rank, device)

    def _targets(self, ranks: str | None, gpu: str | None) -> list[tuple[int, int | None]]:
        nodes = self._scheduler.nodes
        if ranks is None and (gpu is None or len(nodes) > 1):
            remedy = "give ranks, or --gpu NAME" if gpu is None else f"say whose GPU, of ranks {IdSet(nodes)}"
            raise LwjError(f"no rank given; {remedy}")
        try:
            chosen = IdSet(nodes) if ranks is None else IdSet.parse(ranks)
        except ValueError:
            chosen = IdSet()
        if not chosen.ranges or any(rank not in nodes for rank in chosen):
            raise LwjError(f"there is no rank {quoted(ranks)}; choose from {IdSet(nodes)}")
        return [(rank, None if gpu is None else _gpu_named(gpu, nodes[rank].inventory)) for rank in chosen]


def _gpu_named(name: str, inventory: Inventory) -> int:
    matches = [index for index, gpu in enumerate(inventory.gpus) if gpu.answers_to(name)]
    if len(matches) != 1:
        names = ", ".join(gpu.name for gpu in inventory.gpus)
        remedy = f"choose from {names}" if names else inventory.gpu_source
        raise LwjError(f"rank {inventory.rank} has no GPU {quoted(name)}; {remedy}")
    return matches[0]

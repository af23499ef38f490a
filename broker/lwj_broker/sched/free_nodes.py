"""Which nodes are worth asking, so that a search among a thousand skips those that are full.

A set of ranks is an integer with a bit for each.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from .request import ResourceRequest
from .resources import Node, Resources

REMEMBERED_REQUESTS = 32
SHARED_NODES_TRIED = 16


class FreeNodeIndex:
    def __init__(self) -> None:
        self._nodes: dict[int, Node] = {}
        self._with_cores = 0
        self._with_gpus = 0
        self._with_shared_gpus = 0
        self._too_full: dict[ResourceRequest, int] = {}
        """For recent requests, the ranks that had no room for a task and have gained none since."""

    def candidates(self, request: ResourceRequest) -> Iterator[Resources]:
        """The free resources of nodes that might take a task. For a share, partly used GPUs come first."""
        ranks = self._ranks(request)
        if request.gpus and request.gpus.shared:
            shared = ranks & self._with_shared_gpus
            return chain(self._each(shared, request), self._each(ranks ^ shared, request))
        return self._each(ranks, request)

    def with_shared_gpus(self, request: ResourceRequest) -> Iterator[Resources]:
        return islice(self._each(self._ranks(request) & self._with_shared_gpus, request), SHARED_NODES_TRIED)

    def shrunk(self, node: Node, gpus_too: bool = True) -> None:
        bit, free = 1 << node.rank, node.free
        self._with_cores = _with_bit(self._with_cores, bit, free.cores > 0)
        if gpus_too:
            has_gpus = node.inventory.placeholders or any(free.gpus)
            self._with_gpus = _with_bit(self._with_gpus, bit, has_gpus)
            shared = any(map(int.__mod__, free.gpus, node.gpu_sizes))
            self._with_shared_gpus = _with_bit(self._with_shared_gpus, bit, shared)

    def grown(self, node: Node, gpus_too: bool = True) -> None:
        """The node is new, or may hold more than it did."""
        self._nodes[node.rank] = node
        self.shrunk(node, gpus_too)
        for request in self._too_full:
            self._too_full[request] &= ~(1 << node.rank)

    def remove(self, node: Node) -> None:
        del self._nodes[node.rank]
        self._with_cores &= ~(1 << node.rank)

    def validate(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            bit, free = 1 << node.rank, node.free
            assert bool(self._with_cores & bit) == (free.cores > 0)
            assert bool(self._with_gpus & bit) == (node.inventory.placeholders or any(free.gpus))
            shared = any(0 < left < size for left, size in zip(free.gpus, node.gpu_sizes, strict=True))
            assert bool(self._with_shared_gpus & bit) == shared
            assert not any(
                ranks & bit and free.capacity(request) for request, ranks in self._too_full.items()
            )

    def _ranks(self, request: ResourceRequest) -> int:
        ranks = self._with_cores & self._with_gpus if request.gpus else self._with_cores
        return ranks & ~self._too_full.get(request, 0) if self._too_full else ranks

    def _each(self, ranks: int, request: ResourceRequest) -> Iterator[Resources]:
        while ranks:
            bit = ranks & -ranks
            ranks ^= bit
            resources = self._nodes[bit.bit_length() - 1].free
            yield resources
            if ranks and not resources.capacity(request):
                if request not in self._too_full and len(self._too_full) == REMEMBERED_REQUESTS:
                    del self._too_full[next(iter(self._too_full))]
                self._too_full[request] = self._too_full.get(request, 0) | bit


def _with_bit(bits: int, bit: int, present: bool) -> int:
    return bits | bit if present else bits & ~bit

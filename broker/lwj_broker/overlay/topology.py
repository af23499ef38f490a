"""The shape of the tree: a complete k-ary one, so every rank can work out any route by itself.

The ranks from `size` up are workers. Each is a leaf right below rank 0.
"""

from collections.abc import Iterable


class Topology:
    """The tree as one rank sees it."""

    def __init__(self, rank: int, size: int, fanout: int) -> None:
        self.rank = rank
        self.size = size
        self.fanout = fanout
        self.parent = self._parent_of(rank) if rank else None
        self.children = self._children_of(range(rank, rank + 1))

    def is_worker(self, rank: int) -> bool:
        return rank >= self.size

    def _parent_of(self, rank: int) -> int:
        return 0 if rank >= self.size else (rank - 1) // self.fanout

    def _children_of(self, ranks: range) -> range:
        return range(ranks.start * self.fanout + 1, min(ranks.stop * self.fanout + 1, self.size))

    def next_hop(self, target: int) -> int:
        """The neighbour on the way to `target`, or this rank if it is the target."""
        hop = target
        while hop > self.rank:
            above = self._parent_of(hop)
            if above == self.rank:
                return hop
            hop = above
        return self.rank if target == self.rank else self._parent_of(self.rank)

    def split(self, targets: Iterable[int]) -> dict[int, list[int]]:
        """The targets that are reached through each next hop."""
        routes: dict[int, list[int]] = {}
        for target in targets:
            routes.setdefault(self.next_hop(target), []).append(target)
        return routes

    def subtree(self, root: int) -> list[int]:
        """`root` and all the ranks below it."""
        ranks: list[int] = []
        level = range(root, root + 1)
        while level:
            ranks += level
            level = self._children_of(level)
        return ranks

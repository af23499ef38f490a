"""The nodes that an instance with workers can come to have, by which a job is accepted or refused."""

from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache

from lwj.resource.inventory import Inventory

from .placing import Layout, choose_layout
from .request import ResourceRequest
from .resources import Node

_CACHED_REQUESTS = 256


class FutureNodes:
    def __init__(
        self,
        inventories: Callable[[], Iterable[Inventory]] = tuple,
        awaits: Callable[[ResourceRequest], bool] = lambda request: False,
    ) -> None:
        """`inventories` gives all that can be there at once, and is called only if a job needs to know.

        `awaits` says whether a job that fits none of them should wait for a node of unknown size.
        """
        self._inventories = inventories
        self.awaits = awaits
        self.layout = lru_cache(_CACHED_REQUESTS)(self._choose_layout)

    @cached_property
    def nodes(self) -> list[Node]:
        return [Node(inventory, None) for inventory in self._inventories()]

    def _choose_layout(self, request: ResourceRequest) -> Layout | None:
        return choose_layout(request, self.nodes)

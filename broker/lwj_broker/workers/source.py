"""A source starts workers, so that the user need not: an engine's allocations, or an SSH host."""

from typing import Any, Protocol

from lwj.resource.inventory import Inventory


class Source(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def keeps_local(self) -> bool:
        """Whether the instance's own ranks may run jobs beside it."""

    @property
    def is_removed(self) -> bool:
        """It is listed until its workers have gone."""

    def shapes(self) -> list[Inventory] | None:
        """An inventory for each worker that it can have at once; None while their size is unknown."""

    def describe(self) -> dict[str, Any]:
        """For `lwj workers list`: at least its `name`, `kind`, `state`, and the `reason` for that."""

    def pause(self) -> None: ...

    def resume(self) -> None: ...

    def remove(self, *, force: bool) -> None:
        """Its workers finish their jobs first, unless forced."""

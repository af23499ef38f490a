"""Which ranks are in the instance. Pure. Each joins once, and a lost one takes the ranks below it along."""

from collections.abc import Callable, Sequence

from lwj.idset import IdSet
from lwj.messages.packing import pack_messages, unpack_messages
from lwj.resource.inventory import Inventory
from lwj_broker.overlay.routing import Overlay, receives


class Membership:
    """`hosts` and the handlers are of use on rank 0; `lost` is known to every rank."""

    on_join: Sequence[Callable[[Inventory], object]] = ()
    # With the rank and the reason, before the launcher reports that rank's jobs as lost.
    on_loss: Sequence[Callable[[int, str], object]] = ()
    on_departure: Sequence[Callable[[int], object]] = ()

    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay
        self.hosts: dict[int, str] = {}
        self.lost: dict[int, str] = {}

    @property
    def has_quorum(self) -> bool:
        return len(self.hosts) == self._overlay.topology.size

    def join(self, inventory: Inventory) -> None:
        self._overlay.send([0], "joined", pack_messages([inventory]))

    def lose(self, rank: int, host: str, cause: str) -> str:
        """Give up on a child, or on this rank itself. Returns the reason, as jobs will quote it."""
        if rank in self.lost:
            return self.lost[rank]
        below = IdSet(self._overlay.topology.subtree(rank)[1:])
        others = f", and with it rank{'s' * (len(below) > 1)} {below}" if below.ranges else ""
        reason = f"rank {rank} on {host} was lost{others}: {cause}"
        self._overlay.send([0], "lost", rank, reason)
        return reason

    def see_off(self, child: int) -> None:
        """A child has gone while the instance is ending, which is no loss."""
        self._overlay.send([0], "left", child)

    @receives("left")
    def _note_departure(self, root: int) -> None:
        for rank in self._overlay.topology.subtree(root):
            for handler in self.on_departure:
                handler(rank)

    @receives("joined")
    def _joined(self, packed: bytes) -> None:
        (inventory,) = unpack_messages(packed)
        self.hosts[inventory.rank] = inventory.host
        for handler in self.on_join:
            handler(inventory)

    @receives("lost")
    def _announce_loss(self, root: int, reason: str) -> None:
        self._overlay.send_down("loss", root, reason)
        self._note_loss(root, reason)

    @receives("loss")
    def _note_loss(self, root: int, reason: str) -> None:
        for rank in self._overlay.topology.subtree(root):
            if rank not in self.lost:
                self.lost[rank] = reason
                for handler in self.on_loss:
                    handler(rank, reason)

"""Orders for a worker's shell. Those of a round travel as one message, with each environment once."""

from collections.abc import Callable, Iterator

from lwj.limits import FRAME_BYTES
from lwj.messages.launch import StartRequest
from lwj.messages.packing import Message, pack_messages, unpack_messages
from lwj_broker.overlay.routing import Overlay
from lwj_broker.workers import channels

_AS_BEFORE = b""  # In place of the `shared` bytes of the start request before.


class Orders:
    def __init__(self, overlay: Overlay, wake: Callable[[], None]) -> None:
        self._overlay = overlay
        self._wake = wake
        self._orders: dict[int, list[Message]] = {}

    def tell(self, rank: int, order: Message) -> None:
        if rank in self._orders:
            self._orders[rank].append(order)
        elif rank in self._overlay.links:
            self._orders[rank] = [order]
            self._wake()

    def flush(self) -> None:
        for rank in list(self._orders):
            self.send_to(rank)

    def send_to(self, rank: int) -> None:
        if orders := self._orders.pop(rank, None):
            for packed in pack_orders(orders):
                self._overlay.send([rank], channels.ORDERS, packed)


def pack_orders(orders: list[Message]) -> list[bytes]:
    """As many messages as the limit on a frame calls for."""
    packed, half = pack_messages(_without_repeats(orders)), len(orders) // 2
    if half and len(packed) > FRAME_BYTES // 2:
        return pack_orders(orders[:half]) + pack_orders(orders[half:])
    return [packed]


def unpack_orders(packed: bytes) -> Iterator[Message]:
    shared = _AS_BEFORE
    for order in unpack_messages(packed):
        if isinstance(order, StartRequest):
            shared = order.shared or shared
            order = order._replace(shared=shared)
        yield order


def _without_repeats(orders: list[Message]) -> Iterator[Message]:
    shared = _AS_BEFORE
    for order in orders:
        if isinstance(order, StartRequest):
            if order.shared is shared:
                order = order._replace(shared=_AS_BEFORE)
            else:
                shared = order.shared
        yield order

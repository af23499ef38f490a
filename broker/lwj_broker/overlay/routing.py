"""Messages between ranks. Pure: a link is any function that takes a message.

Links keep order and there is one path between two ranks, so messages from one rank to another arrive in
the order sent, whatever their channels. A message for a rank that is lost is dropped.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from lwj_broker.core.marks import Method, mark, marked
from lwj_broker.overlay.topology import Topology

# The channel, the ranks that it is for (None: all below), and the body.
OverlayMessage = tuple[str, Sequence[int] | None, Any]
Link = Callable[[OverlayMessage], None]


def receives(channel: str) -> Callable[[Method], Method]:
    """The method is called with the members of each body that arrives on the channel."""
    return mark("channel", channel)


class Overlay:
    # Whoever collects messages for a neighbour sends them now, so that the next cannot overtake them.
    before_sending: Callable[[int], object] = staticmethod(lambda neighbour: None)

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.rank = topology.rank
        self.links: dict[int, Link] = {}
        self._handlers: dict[str, Callable[..., None]] = {}

    def add(self, *services: object) -> None:
        self._handlers.update(marked(services, "channel"))

    def send(self, ranks: Iterable[int], channel: str, *body: Any) -> None:
        """Each link on the way carries the message once, however many ranks lie beyond it."""
        for hop, beyond in self.topology.split(ranks).items():
            if hop == self.rank:
                self._handlers[channel](*body)
            elif hop in self.links:
                self.before_sending(hop)
                self.links[hop]((channel, beyond, body))

    def send_down(self, channel: str, *body: Any) -> None:
        """To every rank below this one."""
        for neighbour, link in self.links.items():
            if neighbour > self.rank:
                self.before_sending(neighbour)
                link((channel, None, body))

    def receive(self, message: OverlayMessage) -> None:
        channel, ranks, body = message
        if ranks is None:
            self.send_down(channel, *body)
            self._handlers[channel](*body)
        else:
            self.send(ranks, channel, *body)

"""Events. Rank 0 puts them in order, and they flow down the tree, so every rank hears that one order.

event.pub {topic, payload}     Publish; the payload is a table, or None.
event.sub {prefixes, ranges}   A stream: None once the subscription holds, then (topic, payload) for each.
                               With `ranges`, the client expands those of `lwj.job.events` itself.
"""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

from lwj.errors import LwjError, quoted
from lwj.job.events import expanded
from lwj_broker.core.router import Request, handles
from lwj_broker.overlay.relay import RequestRelay
from lwj_broker.overlay.routing import Overlay, receives

Handler = Callable[[str, Any], object]


class Events:
    # On rank 0, by prefix, what obeys the events by which clients give commands. An `LwjError` refuses one.
    commands: Mapping[str, Handler] = {}

    def __init__(self, overlay: Overlay, relay: RequestRelay) -> None:
        self._overlay = overlay
        self._relay = relay
        self._numbers = itertools.count()
        self._waiting: dict[int, tuple[tuple[str, ...], Handler, Callable[[], object]]] = {}
        self._subscriptions: dict[int, tuple[tuple[str, ...], Handler]] = {}
        # Rank 0 knows what every rank wants, so that an event that nobody wants goes nowhere.
        self._wanted: dict[tuple[int, int], tuple[str, ...]] = {}
        self._wanted_below: tuple[str, ...] = ()

    def publish(self, topic: str, payload: Any = None) -> None:
        """On rank 0 only."""
        if topic.startswith(self._wanted_below):
            self._overlay.send_down("event", topic, payload)
        self._deliver(topic, payload)

    def subscribe(
        self, prefixes: list[str], handler: Handler, on_active: Callable[[], object] = lambda: None
    ) -> Callable[[], None]:
        """Call `handler(topic, payload)` for each matching event, until the returned function is called."""
        number = next(self._numbers)
        self._waiting[number] = tuple(prefixes), handler, on_active
        self._overlay.send([0], "interest", self._overlay.rank, number, prefixes)

        def unsubscribe() -> None:
            self._waiting.pop(number, None)
            self._subscriptions.pop(number, None)
            self._overlay.send([0], "interest", self._overlay.rank, number, None)

        return unsubscribe

    def is_wanted(self, prefix: str) -> bool:
        """On rank 0, whether anybody has subscribed to some topic that starts so."""
        return bool(self._wanted) and any(
            prefix.startswith(wanted[: len(prefix)]) for each in self._wanted.values() for wanted in each
        )

    @handles("event.pub")
    def publish_for_client(self, request: Request, topic: str, payload: dict[Any, Any] | None = None) -> None:
        if self._overlay.rank:
            self._relay.route(request, 0)
            return
        if not topic or not topic.isprintable():
            raise LwjError(f"an event's topic is printable text, not {quoted(topic)}")
        self.publish(topic, payload)
        for prefix, handler in self.commands.items():
            if topic.startswith(prefix):
                handler(topic, payload)

    @handles("event.sub")
    def stream(self, request: Request, prefixes: list[str], ranges: bool = False) -> None:
        def send(topic: str, payload: Any) -> None:
            for event in [(topic, payload)] if ranges else expanded(topic, payload):
                request.send(event)

        request.hold(self.subscribe(prefixes, send, lambda: request.send(None)))

    @receives("event")
    def _deliver(self, topic: str, payload: Any) -> None:
        for prefixes, handler in list(self._subscriptions.values()):
            if topic.startswith(prefixes):
                handler(topic, payload)

    @receives("subscribed")
    def _activate(self, number: int) -> None:
        if number in self._waiting:
            prefixes, handler, on_active = self._waiting.pop(number)
            self._subscriptions[number] = prefixes, handler
            on_active()

    @receives("interest")
    def _note_interest(self, rank: int, number: int, prefixes: list[str] | None) -> None:
        if prefixes is None:
            self._wanted.pop((rank, number), None)
        else:
            self._wanted[rank, number] = tuple(prefixes)
            self._overlay.send([rank], "subscribed", number)
        self._recount()

    def forget_rank(self, lost: int, _reason: str) -> None:
        self._wanted = {key: prefixes for key, prefixes in self._wanted.items() if key[0] != lost}
        self._recount()

    def _recount(self) -> None:
        self._wanted_below = tuple(
            {each for (rank, _), wanted in self._wanted.items() if rank for each in wanted}
        )

"""Events. Rank 0 puts them in order, and they flow down the tree, so every rank hears that one order.

event.pub {topic, payload}   Publish; the payload is a table, or None.
event.sub {prefixes}         A stream: None once the subscription holds, then (topic, payload) for each.
"""

import itertools
from collections.abc import Callable
from typing import Any

from lwj.errors import LwjError, quoted
from lwj_broker.core.router import Request, handles
from lwj_broker.overlay.membership import Membership
from lwj_broker.overlay.relay import RequestRelay
from lwj_broker.overlay.routing import Overlay

Handler = Callable[[str, Any], object]
_JOB_STATES = "wreck.state."


class Events:
    def __init__(self, overlay: Overlay, membership: Membership, relay: RequestRelay) -> None:
        self._overlay = overlay
        self._relay = relay
        self._numbers = itertools.count()
        self._waiting: dict[int, tuple[tuple[str, ...], Handler, Callable[[], object]]] = {}
        self._subscriptions: dict[int, tuple[tuple[str, ...], Handler]] = {}
        # Rank 0 knows what every rank wants, so that an event that nobody wants goes nowhere.
        self._wanted: dict[tuple[int, int], tuple[str, ...]] = {}
        self._wanted_below: tuple[str, ...] = ()
        self._commands: list[tuple[str, Handler]] = []
        self.has_subscribers = False  # To the jobs' changes of state, which are dear to publish.
        overlay.on("event", self._deliver)
        overlay.on("interest", self._note_interest)
        overlay.on("subscribed", self._activate)
        membership.on_loss(self._forget_rank)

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

    def obey(self, prefix: str, handler: Handler) -> None:
        """On rank 0, hear the events by which clients give commands. An `LwjError` refuses the event."""
        self._commands.append((prefix, handler))

    @handles("event.pub")
    def publish_for_client(self, request: Request, topic: str, payload: dict[Any, Any] | None = None) -> None:
        if self._overlay.rank:
            self._relay.route(request, 0)
            return
        if not topic or not topic.isprintable():
            raise LwjError(f"an event's topic is printable text, not {quoted(topic)}")
        self.publish(topic, payload)
        for prefix, handler in self._commands:
            if topic.startswith(prefix):
                handler(topic, payload)

    @handles("event.sub")
    def stream(self, request: Request, prefixes: list[str]) -> None:
        request.hold(self.subscribe(prefixes, lambda *event: request.send(event), lambda: request.send(None)))

    def _deliver(self, topic: str, payload: Any) -> None:
        for prefixes, handler in list(self._subscriptions.values()):
            if topic.startswith(prefixes):
                handler(topic, payload)

    def _activate(self, number: int) -> None:
        if number in self._waiting:
            prefixes, handler, on_active = self._waiting.pop(number)
            self._subscriptions[number] = prefixes, handler
            on_active()

    def _note_interest(self, rank: int, number: int, prefixes: list[str] | None) -> None:
        if prefixes is None:
            self._wanted.pop((rank, number), None)
        else:
            self._wanted[rank, number] = tuple(prefixes)
            self._overlay.send([rank], "subscribed", number)
        self._recount()

    def _forget_rank(self, lost: int, _reason: str) -> None:
        self._wanted = {key: prefixes for key, prefixes in self._wanted.items() if key[0] != lost}
        self._recount()

    def _recount(self) -> None:
        wanted = {(rank > 0, prefix) for (rank, _), prefixes in self._wanted.items() for prefix in prefixes}
        self._wanted_below = tuple(prefix for is_below, prefix in wanted if is_below)
        self.has_subscribers = any(_JOB_STATES.startswith(prefix[: len(_JOB_STATES)]) for _, prefix in wanted)

"""A handle's events: one queue, from which `recv_event` and the message handlers take."""

import errno
from collections import deque
from fnmatch import fnmatchcase
from typing import Any

from lwj.errors import LwjError
from lwj.job.events import expanded
from lwj_lua.channel import Feed, LuaChannel
from lwj_lua.native import exported, plain_errors

Event = tuple[Any, str]  # The payload and the topic.


class Events:
    def __init__(self, channel: LuaChannel) -> None:
        self._channel = channel
        self._subscriptions: list[tuple[str, Feed]] = []
        self._queue: deque[Event] = deque()
        self._listeners: dict[Listener, str] = {}

    @plain_errors
    def subscribe(self, prefix: str) -> bool:
        feed: Feed = Feed(
            "event.sub", {"prefixes": [prefix], "ranges": True}, lambda item: self._arrived(feed, item)
        )
        self._channel.open(feed)
        self._subscriptions.append((prefix, feed))
        return True

    @plain_errors
    def unsubscribe(self, prefix: str) -> bool:
        for subscription in self._subscriptions:
            if subscription[0] == prefix:
                self._subscriptions.remove(subscription)
                self._channel.close(subscription[1])
                return True
        raise LwjError("no such subscription", errno.ENOENT)

    @plain_errors
    def publish(self, topic: str, payload: object = None) -> bool:
        self._channel.call("event.pub", {"topic": topic, "payload": payload})
        return True

    @plain_errors
    def receive(self) -> Event:
        self._channel.wait_for(lambda: self._queue)
        return self._queue.popleft()

    def listen(self, pattern: str) -> dict[str, Any]:
        listener = Listener(self)
        self._listeners[listener] = pattern
        return exported(listener, "pending", "poll", "take", "close") | {"fileno": self._fileno}

    def forget(self, listener: "Listener") -> None:
        del self._listeners[listener]

    def deal(self, *, read: bool) -> None:
        """Give the next event that has any listeners to them, once all have taken the last one."""
        if read:
            self._channel.read(wait=False)
        self._channel.deliver()
        while self._queue and not any(listener.event for listener in self._listeners):
            event = self._queue.popleft()
            for listener, pattern in self._listeners.items():
                if fnmatchcase(event[1], pattern):
                    listener.event = event

    def _fileno(self) -> int:
        return self._channel.client.fileno()

    def _arrived(self, feed: Feed, item: tuple[str, Any] | None) -> None:
        if item is None:  # The subscription holds.
            return
        # Subscriptions that overlap each bring the event. The oldest one counts.
        if feed is next(each for prefix, each in self._subscriptions if item[0].startswith(prefix)):
            self._queue.extend((payload or {}, topic) for topic, payload in expanded(*item))


class Listener:
    def __init__(self, events: Events) -> None:
        self._events = events
        self.event: Event | None = None

    def pending(self) -> bool:
        self._events.deal(read=False)
        return self.event is not None

    def poll(self) -> bool:
        self._events.deal(read=True)
        return self.event is not None

    def take(self) -> Event | None:
        event, self.event = self.event, None
        return event

    def close(self) -> None:
        self._events.forget(self)

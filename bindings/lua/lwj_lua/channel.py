"""One connection that carries a script's requests and any number of its streams.

Streams go on through a restart of the broker, and a forked child gets a connection of its own.
"""

import os
import select
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lwj import wire
from lwj.client import Body, Client, DisconnectedError, refusal


@dataclass(eq=False)
class Feed:
    """A stream, with the function that takes each of its items."""

    topic: str
    body: Body
    on_item: Callable[[Any], object]
    tag: int = 0


class LuaChannel:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._owner = os.getpid()
        self._feeds: dict[int, Feed] = {}

    @property
    def client(self) -> Client:
        if self._owner != os.getpid():
            self._client, self._owner, self._feeds = Client(self._client.uri), os.getpid(), {}
        return self._client

    def call(self, topic: str, body: Body | None = None, *, repeatable: bool = False) -> Any:
        while True:
            try:
                return self.client.call(topic, body)
            except DisconnectedError:
                self._resume()
                if not repeatable:
                    raise

    def open(self, feed: Feed) -> None:
        """Start a stream, and wait for its first item so that nothing later can be missed."""
        stream = self.client.stream(feed.topic, feed.body)
        first = next(iter(stream))
        feed.tag = stream.tag
        self._feeds[feed.tag] = feed
        feed.on_item(first)

    def close(self, feed: Feed) -> None:
        if self._feeds.pop(feed.tag, None):
            self.client.hang_up(feed.tag)

    def deliver(self) -> None:
        """Pass on the items that have been read already."""
        while frame := self.client.take():
            kind, tag, payload = frame
            if tag in self._feeds and kind == wire.ITEM:
                self._feeds[tag].on_item(payload)
            elif self._feeds.pop(tag, None) and kind == wire.ERROR:
                raise refusal(payload)

    def read(self, *, wait: bool) -> None:
        """Read what has arrived, and pass it on."""
        poll = select.poll()
        poll.register(self.client, select.POLLIN)
        if wait or poll.poll(0):
            try:
                self.client.read()
            except DisconnectedError:
                self._resume()
        self.deliver()

    def wait_for(self, condition: Callable[[], object]) -> None:
        self.deliver()
        while not condition():
            self.read(wait=True)

    def _resume(self) -> None:
        feeds, self._feeds = self._feeds, {}
        try:
            self._client.reconnect()
        except DisconnectedError:
            # Whatever the script tries next is to fail alike, not on a closed socket.
            self._owner = 0
            raise
        for feed in feeds.values():
            self.open(feed)

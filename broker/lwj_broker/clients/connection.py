"""One client's connection: its greeting, and the requests that it has open."""

import errno
from collections.abc import Callable
from typing import Any

from lwj import wire
from lwj.errors import LwjError
from lwj.limits import CLIENT_BACKLOG_BYTES
from lwj.units import format_size
from lwj_broker.clients.versions import check_greeting
from lwj_broker.core.channel import Channel
from lwj_broker.core.config import Config
from lwj_broker.core.router import Request


class Connection:
    def __init__(
        self, channel: Channel, route: Callable[[Request, int | None], None], config: Config
    ) -> None:
        self._config = config
        self.held: dict[int, Request] = {}
        self.channel = channel
        self._route = route
        self._has_greeted = False
        self._is_dropped = False

    def send(self, kind: int, tag: int, payload: object) -> None:
        if self._is_dropped:
            return
        if self.channel.backlog <= CLIENT_BACKLOG_BYTES:
            self.channel.post(wire.frame(kind, tag, payload))
            return
        self._is_dropped = True
        message = f"more than {format_size(CLIENT_BACKLOG_BYTES)} of answers went unread; read them sooner"
        self.channel.post(wire.frame(wire.ERROR, 0, (errno.ENOBUFS, message)))
        self.channel.close()

    async def serve(self) -> None:
        try:
            await self.channel.run(self._hear)
        finally:
            for request in list(self.held.values()):
                request.close()

    def _hear(self, kind: int, tag: int, payload: Any) -> None:
        match kind, payload:
            case wire.REQUEST, [str(topic), dict(body), None | int() as rank] if self._accepts(tag):
                self._route(Request(self, tag, topic, body), rank)
            case wire.HANG_UP, _:
                if tag in self.held:
                    self.held[tag].close()
            case wire.HELLO, [int(protocol), str(version)]:
                check_greeting(protocol, version, self._config)
                self._has_greeted = True
            case _:
                cause = f"malformed frame of kind {kind}, tag {tag}: expected a greeting, then requests"
                raise LwjError(f"{cause}; connect with lwj's own client", errno.EPROTO)

    def _accepts(self, tag: int) -> bool:
        return self._has_greeted and tag not in self.held

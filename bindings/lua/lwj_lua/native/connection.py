"""The connection behind a `flux.new()` handle."""

from typing import Any

from lwj import client
from lwj_lua.channel import LuaChannel
from lwj_lua.native import exported, plain_errors
from lwj_lua.native.events import Events
from lwj_lua.native.jobs import Jobs
from lwj_lua.native.kvs import Kvs

__all__ = ["connect"]


@plain_errors
def connect(uri: str | None = None) -> dict[str, Any]:
    channel = LuaChannel(client.connect(uri))
    return {
        **exported(Requests(channel), "rpc", "getattr", "barrier"),
        "kvs": exported(
            Kvs(channel), "lookup", "means_absent", "put", "link", "commit", "watch", "await_change"
        ),
        "events": exported(Events(channel), "subscribe", "unsubscribe", "publish", "receive", "listen"),
        "jobs": exported(Jobs(channel), "submit", "outcome", "ids", "follow"),
    }


class Requests:
    def __init__(self, channel: LuaChannel) -> None:
        self._channel = channel

    @plain_errors
    def rpc(self, topic: str, body: dict[str, Any] | None = None) -> Any:
        reply = self._channel.call(topic, body)
        return {} if reply is None else reply

    @plain_errors
    def getattr(self, name: str) -> Any:
        return self._channel.call("attr.get", {"name": name}, repeatable=True)["value"]

    @plain_errors
    def barrier(self, name: str, count: int) -> bool:
        self._channel.call("barrier.enter", {"name": name, "count": count})
        return True

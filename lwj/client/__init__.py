"""URIs, and a blocking connection to a broker, which one thread uses at a time.

Every command imports this, and each further module would add 0.15 ms to its start. So only what few
commands need is in submodules: starting and stopping an instance, and reaching another host.
"""

from __future__ import annotations

import _socket
import errno
import os
import time

from lwj import __version__, wire
from lwj.errors import LwjError, quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

Body = dict[str, "Any"]

SCHEME = "local://"
REMOTE_SCHEME = "ssh://"
GREETING = (wire.PROTOCOL, __version__)
OLDEST_GREETING = (1, "0")  # Brokers of every version take this, so that any lwj can stop any other.
_RESTART_TIMEOUT = 120.0
_RETRY_SECONDS = 0.02
_READ_SIZE = 1 << 16


class DisconnectedError(LwjError):
    """The broker closed the connection, or died."""


def local_uri(runtime_dir: str) -> str:
    return f"{SCHEME}{runtime_dir}/local"


def default_uri() -> str:
    from lwj import places

    return local_uri(places.rank_dir(places.default_state_dir(), 0))


def locate(uri: str | None = None) -> tuple[str | None, str]:
    """The host of `uri`, or of `FLUX_URI`, unless it is this one; and the instance's URI on that host.

    That is empty for the default instance.
    """
    if uri is None:
        uri = os.environ.get("FLUX_URI", "")
    if not uri.startswith(REMOTE_SCHEME):
        return None, uri
    host, _, path = uri.removeprefix(REMOTE_SCHEME).partition("/")
    if not host:
        raise LwjError(f"FLUX_URI {quoted(uri)} names no host; write {REMOTE_SCHEME}HOST")
    return None if host in (os.uname().nodename, "localhost") else host, path and f"{SCHEME}/{path}"


def look_up(host: str, topic: str, **body: Any) -> Any:
    """Have the relay on `host` find out what a client there would, such as its environment."""
    from lwj.client import remote

    return remote.look_up(host, topic, body)


def connect(uri: str | None = None) -> Client:
    """Reach the instance at `uri`, else at `FLUX_URI`, else the default one, starting that if need be.

    An empty `uri` means the default one, whatever `FLUX_URI` says.
    """
    if uri is None:
        uri = os.environ.get("FLUX_URI", "")
    return Client(uri, is_default=not locate(uri)[1])


def answers(uri: str) -> bool:
    try:
        Client(uri).close()
    except LwjError as error:
        if error.errno not in (errno.ENOENT, errno.ECONNREFUSED):
            raise
        return False
    return True


class Client:
    """`call` and `stream` serve most needs; `send` and `receive` allow several requests at once."""

    _reader: wire.FrameReader
    _is_replaced = False  # The default instance has ended, to make way for a new one.

    def __init__(self, uri: str, *, is_default: bool = False, greeting: tuple[int, str] = GREETING) -> None:
        """`host` is None unless the broker is reached through ssh. Only with `is_default` is one started."""
        self.host, self._uri_there = locate(uri)
        if self._uri_there and not self._uri_there.startswith(SCHEME):
            cause = f"FLUX_URI {quoted(uri)} does not start with {SCHEME} or {REMOTE_SCHEME}"
            raise LwjError(f"{cause}; correct or unset it")
        self.uri = uri if self.host else self._uri_there or default_uri()
        self._is_default = is_default
        self._greeting = greeting
        self._last_tag = 0
        try:
            self._open(may_be_new=True)
        except OSError as error:
            raise self._unserved(error) from None

    def call(
        self, topic: str, body: Body | None = None, *, rank: int | None = None, repeatable: bool = False
    ) -> Any:
        """Send a request and return its reply, or raise its `LwjError`.

        A request that is harmless to make twice is `repeatable`: it is sent again if the broker restarts.
        """
        while True:
            try:
                return self.stream(topic, body, rank=rank).finish()
            except DisconnectedError:
                self.reconnect()
                if not repeatable:
                    link = ", or the connection lost," if self.host else ""
                    cause = f"the broker was restarted{link} before it answered {topic}"
                    raise DisconnectedError(
                        f"{cause}; check whether it took effect", errno.ECONNRESET
                    ) from None

    def stream(self, topic: str, body: Body | None = None, *, rank: int | None = None) -> Stream:
        return Stream(self, self.send(topic, body, rank=rank))

    def send(self, topic: str, body: Body | None = None, *, rank: int | None = None) -> int:
        """Send a request without waiting, and return the tag that its answers will carry."""
        self._last_tag += 1
        self._write(wire.frame(wire.REQUEST, self._last_tag, (topic, body or {}, rank)))
        return self._last_tag

    def hang_up(self, tag: int) -> None:
        """End a request. Frames that were already on their way may still arrive."""
        self._write(wire.frame(wire.HANG_UP, tag, None))

    def receive(self, tag: int | None = None) -> wire.Frame:
        """Wait for the next frame, or for the next with this tag; others are kept for later."""
        while (frame := self.take(tag)) is None:
            self.read()
        return frame

    def take(self, tag: int | None = None) -> wire.Frame | None:
        """A frame that has been read already. Take all before waiting on `fileno`."""
        for index, kept in enumerate(self._kept):
            if tag is None or kept[1] == tag:
                return self._kept.pop(index)
        while frame := self._reader.next():
            if frame[0] == wire.ERROR and frame[2][0] == errno.ERESTART:
                self._is_default = self._is_replaced = True
                raise DisconnectedError(frame[2][1], errno.ERESTART)
            if frame[:2] == (wire.ERROR, 0):
                raise refusal(frame[2])
            if tag is None or frame[1] == tag:
                return frame
            self._kept.append(frame)
        return None

    def read(self) -> None:
        """Read once from the socket; this blocks unless `fileno` is readable."""
        try:
            data = self._socket.recv(_READ_SIZE)
        except ConnectionError:
            data = b""
        if not data:
            raise self._disconnected()
        self._reader.feed(data)

    def reconnect(self) -> None:
        """Wait for a broker that is being restarted. Requests that were open are forgotten.

        Raises `DisconnectedError` if the instance has ended.
        """
        self.close()
        try:
            self._open(may_be_new=self._is_replaced)
        except OSError:
            raise self._disconnected() from None

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, *, may_be_new: bool) -> None:
        how = {"is_default": self._is_default, "may_be_new": may_be_new}
        if self.host:
            from lwj.client import remote

            self._socket: _socket.socket = remote.dial(self.host, {"uri": self._uri_there, **how})
        else:
            self._socket = dial(self.uri, **how)
        self._is_replaced = False
        self._reader = wire.FrameReader()
        self._kept: list[wire.Frame] = []
        self._unsent = wire.frame(wire.HELLO, 0, self._greeting)

    def _write(self, data: bytes) -> None:
        data, self._unsent = self._unsent + data, b""
        try:
            self._socket.sendall(data, _socket.MSG_NOSIGNAL)
        except ConnectionError:
            pass  # The next read tells: the broker may have said why before it closed.

    def _disconnected(self) -> DisconnectedError:
        message = f"the instance at {self.uri} has gone; start it again, or see its log"
        return DisconnectedError(message, errno.ECONNRESET)

    def _unserved(self, error: OSError) -> LwjError:
        cause = f"nobody serves {quoted(self.uri)} ({error.strerror or error})"
        remedy = "unset FLUX_URI to use the default instance, or start one with lwj start"
        return LwjError(f"{cause}; {remedy}", error.errno or errno.ENOENT)


class Stream:
    """The items of one request. Once they are exhausted, `reply` holds the answer that ended them."""

    def __init__(self, client: Client, tag: int) -> None:
        self.client = client
        self.tag = tag
        self.reply: Any = None
        self._has_ended = False

    def __iter__(self) -> Iterator[Any]:
        while not self._has_ended:
            kind, _, payload = self.client.receive(self.tag)
            self._has_ended = kind != wire.ITEM
            if kind == wire.ERROR:
                raise refusal(payload)
            if kind == wire.REPLY:
                self.reply = payload
                return
            yield payload

    def finish(self) -> Any:
        """Skip the remaining items and return the reply."""
        for _ in self:
            pass
        return self.reply


def refusal(payload: Any) -> LwjError:
    """The error that an ERROR frame carries."""
    number, message = payload
    return LwjError(message, number)


def peer_uid(connection: Any) -> int:
    """The user at the other end of a unix socket."""
    return _peer_credentials(connection)[1]


def peer_pid(connection: Any) -> int:
    """The process that made the other end of a unix socket, or 0 if it is in another pid namespace."""
    return _peer_credentials(connection)[0]


def _peer_credentials(connection: Any) -> memoryview:
    return memoryview(connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)).cast("I")


def dial(uri: str, *, is_default: bool, may_be_new: bool) -> _socket.socket:
    """Reach a broker on this host. The default instance is started if it has crashed, or `may_be_new`."""
    try:
        return _dial_through_restart(uri)
    except OSError as error:
        # An instance that ends removes its socket; one that crashed leaves it behind.
        if not (is_default and (may_be_new or error.errno == errno.ECONNREFUSED)):
            raise
    from lwj.client import default_instance

    default_instance.start(lambda: answers(uri))
    return _dial_through_restart(uri)


def _dial_through_restart(uri: str) -> _socket.socket:
    """Wait out the gap between a broker that died and the next, if there is to be one."""
    deadline = time.monotonic() + _RESTART_TIMEOUT
    while True:
        try:
            return _dial(uri)
        except ConnectionRefusedError:
            from lwj.host import restart_lock

            runtime_dir = os.path.dirname(uri.removeprefix(SCHEME))
            if not restart_lock.is_kept(runtime_dir) or time.monotonic() > deadline:
                return _dial(uri)
        time.sleep(_RETRY_SECONDS)


def _dial(uri: str) -> _socket.socket:
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        connection.connect(uri.removeprefix(SCHEME))
        # Requests carry the environment, which another user who took the socket's name must not see.
        if (owner := peer_uid(connection)) != os.geteuid():
            raise LwjError(
                f"{quoted(uri)} is served by user {owner}; use an instance of your own", errno.EPERM
            )
    except BaseException:
        connection.close()
        raise
    return connection

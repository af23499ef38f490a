"""The client's side of an `ssh://` URI. `lwj_cmd/remote/relay.py` is the other side, and lists the topics.

A process has one ssh for each host, on one end of a socket pair. Each `Client` gets a channel of it, with a
socket of its own, so that it can be polled and used in any thread as a local one can.
"""

import atexit
import errno
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from typing import Any

from lwj import wire
from lwj.client import ssh
from lwj.client.multiplexer import Multiplexer
from lwj.errors import LwjError
from lwj.host.signals import WARNING_SIGNALS

_EXIT_SECONDS = 2
_FRESH_SECONDS = 2


class _Link:
    """An ssh that runs the relay, and the thread that carries the channels."""

    def __init__(self, host: str) -> None:
        self.error: LwjError | None = None  # Why it has ended.
        self._remote = ssh.RemoteCommand(host, ["--relay"])
        self._start_ssh()
        try:
            self._skip_banner()
        except BaseException:
            self._end_ssh(0)
            raise
        self.multiplexer = Multiplexer(self._socket.fileno(), self._socket.fileno())
        self._thread = threading.Thread(target=self._carry, name="lwj-ssh", daemon=True)
        self._thread.start()

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()

    def _start_ssh(self) -> None:
        # At a terminal, ssh may have to tell its user how to log in. Elsewhere only a failure is of interest.
        self._stderr = None if os.isatty(2) else tempfile.TemporaryFile()  # noqa: SIM115
        self._socket, its = socket.socketpair()
        self._socket.setblocking(True)
        # ssh stays in our process group, to ask for passwords. But it must outlive a Ctrl-C, to pass that on.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, *WARNING_SIGNALS))
        try:
            with its:
                fd = its.fileno()
                self._ssh = subprocess.Popen(self._remote.argv, stdin=fd, stdout=fd, stderr=self._stderr)
        except OSError as error:
            self._close_files()
            raise ssh.not_startable(error) from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _skip_banner(self) -> None:
        """The relay says nothing until it is asked, so no frame can be among these bytes."""
        with suppress(ConnectionError):
            while data := self._socket.recv(1 << 16):
                if self._remote.feed(data) is not None:
                    return
        raise self._end_ssh(_EXIT_SECONDS)

    def _carry(self) -> None:
        # A signal that came here would not wake the main thread.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        error = None
        try:
            self.multiplexer.run()
        except LwjError:
            host = self._remote.host
            cause = f"a program on {host} has written into lwj's connection"
            error = LwjError(f"{cause}; keep what its login shell starts from printing", errno.EPROTO)
        finally:
            failure = self._end_ssh(_EXIT_SECONDS)
            self.error = error or failure
            self.multiplexer.close()

    def _end_ssh(self, timeout: float) -> LwjError:
        self._socket.close()
        try:
            self._ssh.wait(timeout)
        except subprocess.TimeoutExpired:
            self._ssh.terminate()  # Not SIGKILL: at a password prompt it has to restore the terminal.
            self._ssh.wait()
        said = b""
        if self._stderr and not self._stderr.closed:
            self._stderr.seek(0)
            said = self._stderr.read()
        self._close_files()
        return self._remote.failure(self._ssh.returncode, said)

    def _close_files(self) -> None:
        self._socket.close()
        if self._stderr:
            self._stderr.close()


_lock = threading.Lock()
_links: dict[str, _Link] = {}
_recent: dict[bytes, tuple[float, bytes]] = {}


def dial(host: str, body: dict[str, Any]) -> socket.socket:
    """A connection to a broker on `host`. Raises the `OSError` that the relay has met."""
    channel, number = _open(host, "dial", body)
    if number:
        channel.close()
        raise OSError(number, os.strerror(number))
    return channel


def call(host: str, topic: str, body: dict[str, Any]) -> Any:
    channel, reply = _open(host, topic, body)
    channel.close()
    return reply


def look_up(host: str, topic: str, body: dict[str, Any]) -> Any:
    """As `call`, but a recent answer will do. That saves a loop of submissions most of its round trips."""
    key, now = wire.pack((host, topic, body)), time.monotonic()
    expiry, packed = _recent.get(key, (now, b""))
    if now >= expiry:
        packed = wire.pack(call(host, topic, body))
        for other, (expiry, _) in _recent.copy().items():
            if now >= expiry:
                _recent.pop(other, None)
        _recent[key] = time.monotonic() + _FRESH_SECONDS, packed
    return wire.unpack(packed)


def _open(host: str, topic: str, body: dict[str, Any]) -> tuple[socket.socket, Any]:
    """If the link turns out to have been lost, this logs in again, but only once: sites ban hammering."""
    has_logged_in = False
    while True:
        with _lock:
            link = _links.get(host)
            if link is None or link.error:
                link = _links[host] = _Link(host)
                has_logged_in = True
        channel = link.multiplexer.open(topic, body)
        try:
            frame = _first_frame(channel)
            if frame and frame[0] == wire.ERROR:
                raise LwjError(frame[2][1], frame[2][0])
        except BaseException:
            channel.close()
            raise
        if frame:
            return channel, frame[2]
        channel.close()
        if has_logged_in or not link.error:
            raise link.error or LwjError(f"the relay on {host} gave no answer; try lwj --host {host} doctor")


def _first_frame(channel: socket.socket) -> "wire.Frame | None":
    """This reads no further, for a broker that refuses us may speak first."""
    reader = wire.FrameReader()
    with suppress(ConnectionError):
        header = _receive(channel, wire.HEADER)
        reader.feed(header + _receive(channel, int.from_bytes(header)))
    return reader.next()


def _receive(channel: socket.socket, count: int) -> bytes:
    data = b""
    while len(data) < count and (more := channel.recv(count - len(data))):
        data += more
    return data


def _forget_links() -> None:
    """A forked child lacks their threads, so it makes its own."""
    global _lock
    _lock = threading.Lock()
    _links.clear()


@atexit.register
def _close_links() -> None:
    for link in list(_links.values()):
        link.close()


os.register_at_fork(after_in_child=_forget_links)

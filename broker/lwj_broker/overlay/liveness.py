"""Telling a broker that is busy from one that is gone, when it says nothing."""

import socket
import struct
from contextlib import suppress

import trio

from lwj.client import peer_pid
from lwj.host.processes import is_alive, is_stopped

_LAST_ACK = struct.Struct("56xI")  # In `struct tcp_info`, the milliseconds since one was received.


def is_busy(stream: trio.abc.Stream, within: float) -> bool:
    """On this host, its process runs. On another, its kernel has acknowledged our data `within` seconds."""
    plain = stream.transport_stream if isinstance(stream, trio.SSLStream) else stream
    if isinstance(plain, trio.SocketStream):
        with suppress(OSError):
            if plain.socket.family == socket.AF_UNIX:
                pid = peer_pid(plain)
                return is_alive(pid) and not is_stopped(pid)
            info = plain.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_ACK.size)
            return bool(_LAST_ACK.unpack(info)[0] < within * 1000)
    return False

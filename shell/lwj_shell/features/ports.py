"""Ports for PyTorch's rendezvous.

A port in the ephemeral range could be taken by any outgoing connection before the job binds it, so
ports come from outside that range. An abstract unix socket named after the port keeps every other job
off it, whichever instance or user runs that job, and leaves the port itself free to bind.
"""

from __future__ import annotations

import errno
import os
import socket

from lwj.errors import LwjError

_FIRST, _END = 20000, 65536


class Port:
    def __init__(self) -> None:
        """Reserve a port that is free now. Raises LwjError if there is none, or OSError."""
        self._claim: socket.socket
        candidates = _candidates()
        start = int.from_bytes(os.urandom(2))
        for offset in range(len(candidates)):
            self.number = candidates[(start + offset) % len(candidates)]
            if self._reserve():
                return
        raise LwjError("no port is free for MASTER_PORT; pass -o torch=off to do without")

    def release(self) -> None:
        self._claim.close()

    def _reserve(self) -> bool:
        self._claim = socket.socket(socket.AF_UNIX)
        try:
            self._claim.bind(f"\0lwj-port-{self.number}")
            with socket.socket() as probe:
                probe.bind(("", self.number))
        except OSError as error:
            self._claim.close()
            if error.errno != errno.EADDRINUSE:
                raise
            return False
        return True


def _candidates() -> range:
    """The longest run of high ports outside the ephemeral range; all of them if it leaves too few."""
    try:
        with open("/proc/sys/net/ipv4/ip_local_port_range") as file:
            low, high = map(int, file.read().split())
    except FileNotFoundError:
        low, high = 32768, 60999
    outside = max(range(min(_FIRST, max(low // 2, 1024)), low), range(high + 1, _END), key=len)
    return outside if len(outside) >= 100 else range(_FIRST, _END)

"""The far end of `lwj workers add --ssh`: it passes bytes between ssh and a worker that outlives it."""

import os
import select
import socket
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from lwj import workers
from lwj.errors import LwjError
from lwj.host import sockets
from lwj_cmd.joining import supervisor
from lwj_cmd.terminal import STDOUT, write

_STDIN = 0
_CHUNK = 1 << 18
_RETRY_MILLISECONDS = 20


def relay(tag: str, wanted_folder: str, options: Mapping[str, Any]) -> int:
    """The first byte says whether the folder is here. The worker's greeting follows."""
    write(b"%d" % os.path.isdir(wanted_folder), STDOUT)
    with _reach(tag, options) as worker:
        threading.Thread(target=_pass_input_on, args=[worker], daemon=True).start()
        with suppress(ConnectionError):
            while data := worker.recv(_CHUNK):
                write(data, STDOUT)
    return 0


def _reach(tag: str, options: Mapping[str, Any]) -> socket.socket:
    """A worker listens again only once it has given up its earlier link."""
    hang_up, has_started_one = select.poll(), False
    hang_up.register(_STDIN, select.POLLRDHUP)
    while not hang_up.poll(_RETRY_MILLISECONDS):
        with suppress(FileNotFoundError, ConnectionRefusedError):
            return sockets.connect(f"{supervisor.path_of(tag)}/{workers.STDIO_SOCKET}")
        if folder := supervisor.take_folder(tag):
            if has_started_one:
                raise LwjError("the worker ended as it started; run lwj doctor on its host")
            _start_apart(folder, options)
            os.close(folder.lock)
            has_started_one = True
    raise LwjError("the instance has hung up")


def _start_apart(folder: supervisor.Folder, options: Mapping[str, Any]) -> None:
    if os.fork() == 0:
        try:
            os.setsid()
            log = os.open(f"{folder.path}/log", os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)
            for fd in (0, 1, 2):  # sshd keeps the session for as long as anybody has its pipes.
                os.dup2(log, fd)
            supervisor.supervise(folder, options)
        finally:
            os._exit(0)


def _pass_input_on(worker: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(_STDIN, _CHUNK):
            worker.sendall(data)
    with suppress(OSError):
        worker.shutdown(socket.SHUT_RDWR)

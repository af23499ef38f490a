"""Starting this rank's job shell, which then loads while the broker does."""

import os
import signal
import socket
from contextlib import suppress
from typing import NamedTuple

from lwj.host import restart_lock, sockets
from lwj.host.spawning import spawn_apart
from lwj.isolated import python_command

_LISTENER_FD = 3


class ShellProcess(NamedTuple):
    connection: socket.socket
    pid: int | None  # None for a shell that outlived an earlier broker.
    retired: tuple[socket.socket, ...] = ()  # Connections to the shells of other versions.


def find_or_start(runtime_dir: str) -> ShellProcess:
    found = {}
    for name in os.listdir(runtime_dir) if os.path.isdir(runtime_dir) else ():
        if name.startswith(sockets.SHELL_PREFIX) and not name.endswith(sockets.DRAFT_SUFFIX):
            with suppress(FileNotFoundError, ConnectionRefusedError):
                found[name] = sockets.connect(f"{runtime_dir}/{name}")
    current = found.pop(sockets.SHELL_NAME, None)
    shell = ShellProcess(current, None) if current else start(runtime_dir)
    return shell._replace(retired=tuple(found.values()))


def start(runtime_dir: str) -> ShellProcess:
    """The shell does the listening, so that a later broker can reach it.

    It is born holding the restart lock, for this broker may die before it has loaded.
    """
    path = f"{runtime_dir}/{sockets.SHELL_NAME}"
    # The restart lock is opened second, so it cannot have the number that the listener is to get.
    with sockets.listen(path) as listener, open(restart_lock.keep(runtime_dir), "rb") as lock:
        connection = sockets.connect(path)
        handed = {_LISTENER_FD: listener.fileno(), lock.fileno(): lock.fileno()}
        for fd in handed.values():
            os.set_inheritable(fd, True)  # In case it has the right number already.
        pid = spawn_apart(python_command("lwj_shell", *map(str, handed)), handed)
    return ShellProcess(connection, pid)


def dispose_of(shell: ShellProcess) -> ShellProcess:
    """Make sure of the end of a shell that has hung up. Returns what is left of it: no process."""
    if shell.pid:
        os.kill(shell.pid, signal.SIGKILL)
        os.waitpid(shell.pid, 0)
    return shell._replace(pid=None)

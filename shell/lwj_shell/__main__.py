"""`lwj_shell FD [LOCK_FD]`: a job shell, for brokers that connect to the listening socket FD.

LOCK_FD holds the lock of `lwj.host.restart_lock`. A helper shell has the word `helper` in its place,
only so that `ps` tells it apart.
"""

import gc
import os
import socket
import sys

from lwj.host.processes import raise_descriptor_limit
from lwj_shell.shell import Shell


def _keep_descriptors_from_tasks() -> None:
    """Tasks must not inherit the descriptors that whoever started the instance left open."""
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd > sys.stderr.fileno():
            try:
                os.set_inheritable(fd, False)
            except OSError:  # The listing's own.
                pass


def main() -> None:
    listener = socket.socket(fileno=int(sys.argv[1]))
    _keep_descriptors_from_tasks()
    raise_descriptor_limit()
    os.chdir("/")
    gc.freeze()
    gc.set_threshold(10_000)
    restart_lock = next((int(word) for word in sys.argv[2:] if word.isdecimal()), None)
    Shell(listener, restart_lock).run()


main()

"""The shell's child processes: spawning them, reaping them and finding those that it adopted.

The shell is a subreaper, so once a job's tasks are reaped, whatever is left of the job descends from
a child that the shell did not spawn: an orphan. No process escapes by forking or by leaving its session.
"""

from __future__ import annotations

import ctypes
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from resource import struct_rusage
from typing import Any

from lwj.host.spawning import Spawner, signal_set
from lwj_shell.loop import Loop
from lwj_shell.tracking import processes

OnExit = Callable[[int, int, struct_rusage], object]  # pid, wait status, what it used
FileActions = Sequence[tuple[Any, ...]]

_PR_SET_CHILD_SUBREAPER = 36
_SIGINFO_SIZE = 128


class Children:
    def __init__(self, loop: Loop) -> None:
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        # A signalfd, because running a handler for each exit takes several times as long.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGCHLD])
        self._exits: int = libc.signalfd(-1, signal_set([signal.SIGCHLD]), os.O_CLOEXEC)
        loop.add_reader(self._exits, self._reap)
        self._on_exit: dict[int, OnExit] = {}
        self._is_childless = True
        self._spawner = Spawner()
        self._list = os.open(processes.OWN_CHILDREN, os.O_RDONLY) if processes.LISTS_CHILDREN else None

    def spawn(
        self,
        path: bytes | str,
        argv: list[Any],
        environ: Mapping[bytes, bytes],
        actions: FileActions,
        on_exit: OnExit,
        before_exec: Callable[[], object] | None = None,
    ) -> int:
        """Start a process in a session of its own, with no signal ignored or blocked. Raises OSError."""
        pid = self._spawner.spawn(path, argv, environ, actions, before_exec)
        self._on_exit[pid] = on_exit
        self._is_childless = False
        return pid

    def spawn_helper(
        self,
        argv: Sequence[str],
        environ: Mapping[bytes, bytes] | Mapping[str, str],
        actions: FileActions,
        on_exit: Callable[[int], object],
    ) -> int:
        """Start a process that is part of no job. `on_exit` gets its wait status."""
        encoded = {os.fsencode(name): os.fsencode(value) for name, value in environ.items()}
        return self.spawn(argv[0], list(argv), encoded, actions, lambda _pid, status, _usage: on_exit(status))

    def watch(self, orphan: int, on_exit: OnExit) -> None:
        """Treat an orphan from now on as if it had been spawned."""
        self._on_exit[orphan] = on_exit

    def _reap(self) -> None:
        os.read(self._exits, _SIGINFO_SIZE)
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                self._is_childless = True
                return
            if not pid:
                return
            if on_exit := self._on_exit.pop(pid, None):
                on_exit(pid, status, usage)

    def kill_all(self, spared: set[int]) -> None:
        """Kill every descendant but these children and their own, and return once all are gone."""
        while pids := set(processes.children(os.getpid())) - spared:
            processes.kill_trees(pids)
            for pid in pids:
                os.waitpid(pid, 0)

    def new_orphans(self) -> list[int]:
        """The children that were neither spawned nor are watched."""
        if self._is_childless:
            return []
        if self._list is None:
            pids = processes.children(os.getpid())
        else:
            listing = b""
            while page := os.pread(self._list, 4096, len(listing)):
                listing += page
                if len(page) < 4000:  # The kernel fills a page, less a pid, if there is more.
                    break
            if listing.count(b" ") == len(self._on_exit):
                return []
            pids = [int(word) for word in listing.split()]
        return [pid for pid in pids if pid not in self._on_exit]

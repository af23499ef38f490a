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

from lwj_shell.loop import Loop
from lwj_shell.starting import restraints
from lwj_shell.tracking import processes

OnExit = Callable[[int, int, struct_rusage], object]  # pid, wait status, what it used
FileActions = Sequence[tuple[Any, ...]]
Environ = Mapping[bytes, bytes] | Mapping[str, str]

_PR_SET_CHILD_SUBREAPER = 36
_SIGSET_SIZE = _SIGINFO_SIZE = 128


class Children:
    def __init__(self, loop: Loop) -> None:
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        # A signalfd, because running a handler for each exit takes several times as long.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGCHLD])
        mask = ctypes.create_string_buffer(_SIGSET_SIZE)
        libc.sigaddset(mask, int(signal.SIGCHLD))
        self._exits: int = libc.signalfd(-1, mask, os.O_CLOEXEC)
        loop.add_reader(self._exits, self._reap)
        self._on_exit: dict[int, OnExit] = {}
        self._is_childless = True
        # Ignoring is inherited: Python ignores SIGPIPE, and `nohup lwj start` SIGHUP.
        self._ignored = [int(s) for s in signal.valid_signals() if signal.getsignal(s) == signal.SIG_IGN]
        try:
            self._list: int | None = os.open("/proc/thread-self/children", os.O_RDONLY)
        except FileNotFoundError:
            self._list = None

    def spawn(
        self,
        path: bytes | str,
        argv: list[Any],
        environ: Environ,
        actions: FileActions,
        on_exit: OnExit,
        under: restraints.Restraints | None = None,
    ) -> int:
        """Start a process in a session of its own, with no signal ignored or blocked. Raises OSError."""
        if under:
            pid = restraints.spawn(path, argv, environ, actions, self._ignored, under)
        else:
            pid = os.posix_spawn(
                path, argv, environ, file_actions=actions, setsid=True, setsigmask=(), setsigdef=self._ignored
            )
        self._on_exit[pid] = on_exit
        self._is_childless = False
        return pid

    def spawn_helper(
        self, argv: Sequence[str], environ: Environ, actions: FileActions, on_exit: Callable[[int], object]
    ) -> int:
        """Start a process that is part of no job. `on_exit` gets its wait status."""
        return self.spawn(argv[0], list(argv), environ, actions, lambda _pid, status, _usage: on_exit(status))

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
            pids = processes.children_by_scan(os.getpid())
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

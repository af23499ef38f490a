"""Rank 0's shell starts a new broker when its own has died, or has obeyed `lwj restart`.

Every rank's shell holds a restart lock, which tells clients to wait for the new broker.
"""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from lwj.host import restart_lock
from lwj.host.backoff import Backoff
from lwj.job import outcome
from lwj.messages.launch import Configure
from lwj_shell.log import log
from lwj_shell.loop import Loop, Timer
from lwj_shell.tracking import processes
from lwj_shell.tracking.children import Children


class Supervisor:
    _configuration: Configure

    def __init__(
        self, loop: Loop, children: Children, restart_lock_fd: int | None, on_give_up: Callable[[], object]
    ) -> None:
        """`on_give_up` is called when brokers keep dying, and no more will be started."""
        self._loop = loop
        self._children = children
        self._on_give_up = on_give_up
        self._backoff = Backoff()
        self._restart_lock = restart_lock_fd
        self._timer: Timer | None = None
        self._candidate: int | None = None  # A broker that was started, and has yet to connect.

    def broker_came(self, configuration: Configure) -> None:
        self._configuration = configuration
        self._backoff.serves(time.monotonic())
        if self._candidate == configuration.broker_pid:
            self._candidate = None
        self.stand_down()  # Another process may have started this broker first.
        if configuration.restart or configuration.rank:
            self._renew_restart_lock()
        else:
            self._hold(None)

    def broker_went(self, *, on_purpose: bool) -> None:
        self._renew_restart_lock()
        if not self._configuration.restart:  # Other ranks get theirs from the rank above.
            return
        if on_purpose:
            self._backoff = Backoff()
            self._start_broker()
        else:
            self._try_again("the broker has died")

    def stand_down(self) -> None:
        """Let no broker start that is not serving already."""
        if self._timer:
            self._timer.cancel()
        if self._candidate:
            processes.send_signal(self._candidate, signal.SIGKILL)
            self._candidate = None

    def _try_again(self, cause: str) -> None:
        delay = self._backoff.delay(time.monotonic(), self._configuration.silence)
        if delay is None:
            log(f"{cause}; giving up, for it keeps dying")
            self._hold(None)
            self._on_give_up()
        else:
            log(f"{cause}; starting another")
            self._timer = self._loop.call_later(delay, self._start_broker)

    def _start_broker(self) -> None:
        def exited(status: int) -> None:
            if self._candidate == pid:
                self._candidate = None
                self._try_again(f"the new broker {outcome.describe(status)}")

        # As its stdin, the restart lock is kept by the new broker too, should this shell die meanwhile.
        actions = [] if self._restart_lock is None else [(os.POSIX_SPAWN_DUP2, self._restart_lock, 0)]
        try:
            pid = self._children.spawn_helper(self._configuration.restart, os.environ, actions, exited)
        except OSError as error:
            self._try_again(f"cannot start a broker: {error.strerror}")
        else:
            self._candidate = pid

    def _renew_restart_lock(self) -> None:
        """A cleaner of /tmp may have removed the file. Without one, clients fail where they would wait."""
        with suppress(OSError):
            self._hold(restart_lock.keep(self._configuration.runtime_dir))

    def _hold(self, fd: int | None) -> None:
        if self._restart_lock is not None:
            os.close(self._restart_lock)
        self._restart_lock = fd

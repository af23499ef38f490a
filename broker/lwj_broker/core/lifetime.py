"""When an instance ends. Services say whether they are busy, and hear when it is time to stop.

instance.settle                Answered once no job is left that can still run.
instance.stop {force, pid}     Begin to end; the reply has the `pid` to wait for, and where the state
                               will be `kept`, if it is to be moved. It names the workers that are
                               `out_of_reach`, whose jobs it cannot end.
"""

import errno
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import trio

from lwj.errors import LwjError, counted
from lwj.host.processes import descends_from, is_alive, pid_space
from lwj_broker.core.config import Config
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Request, handles

Condition = Callable[[], object]

_REPLY_SECONDS = 1


class Lifetime:
    open_jobs: Callable[[], int]
    out_of_reach: Callable[[], list[str]] = list
    busy_while: Sequence[Condition] = ()  # While any holds, the default instance is not idle.
    unsettled_while: Sequence[Condition] = ()  # While any holds, a job will run with no help from the user.
    on_stop: Sequence[Callable[[], object]] = ()  # Tasks are then killed, and their results still arrive.

    def __init__(self, config: Config, rounds: Rounds) -> None:
        self._starter = config.starter
        self._batch_job = config.batch_job
        self._rounds = rounds
        self._settling: set[Request] = set()
        self.stop_begun = trio.Event()
        self.cause = ""
        self.has_failed = False
        self.was_told_to_stop = False
        self.is_making_way = False  # A client will start the next default instance.
        self.summary: dict[str, object] = {}
        self.kept_dir: str | None = None

    @property
    def stopping(self) -> bool:
        return self.stop_begun.is_set()

    @property
    def is_busy(self) -> bool:
        return any(condition() for condition in self.busy_while)

    @property
    def is_settled(self) -> bool:
        return not any(condition() for condition in self.unsettled_while)

    @property
    def lost_owner(self) -> str | None:
        """Why the instance must end, if the process has gone with which it is to."""
        if self._starter and not is_alive(self._starter):
            return "lwj start has gone"
        return "its batch job has ended" if self._batch_job and not is_alive(self._batch_job) else None

    def stop(self, cause: str, *, failed: bool = False) -> None:
        if not self.stopping:
            self.cause, self.has_failed = cause, failed
            self.stop_begun.set()
            for action in self.on_stop:
                action()

    @handles("instance.settle")
    def settle(self, request: Request) -> None:
        self._settling.add(request)
        request.hold(lambda: self._settling.remove(request))
        self._rounds.wake()

    @handles("instance.stop")
    def stop_for_client(self, request: Request, force: bool = False, pid: int = 0) -> dict[str, object]:
        if not force and (active := self.open_jobs()):
            cause = f"{counted(active, 'job')} {'is' if active == 1 else 'are'} active"
            raise LwjError(f"{cause}; wait with lwj wait --all, or use --force", errno.EBUSY)
        if not force and self._rounds.is_stalled:
            raise LwjError("the latest changes are not saved; see lwj dmesg, or use --force", errno.EBUSY)
        # `lwj start` is told to end its command, unless that is over, or is the one who asks.
        if self._starter and not self._settling and not descends_from(pid, self._starter):
            with suppress(ProcessLookupError):
                os.kill(self._starter, signal.SIGHUP)
        self.was_told_to_stop = True
        stop = partial(self.stop, "it was told to")
        if self._rounds.is_stalled:
            # Stopping changes jobs, which would hold back the reply. So the reply goes first, if it can.
            self._rounds.after_commit(stop)
            self._rounds.call_later(_REPLY_SECONDS, stop)
        else:
            stop()
        return {
            "pid": os.getpid(),
            "pid_space": pid_space(),
            "kept": None if self._starter else self.kept_dir,
            "out_of_reach": self.out_of_reach(),
        }

    def answer_if_settled(self) -> None:
        if self._settling and (self.stopping or self.is_settled):
            for request in list(self._settling):
                request.reply()

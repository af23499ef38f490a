"""Signalling and cancelling one job."""

import errno
from signal import SIGCONT, SIGINT, SIGKILL, SIGTERM, valid_signals

from lwj.errors import LwjError
from lwj.job import states
from lwj.messages.launch import Signal
from lwj_broker.job.job import Job
from lwj_broker.job.manager import JobManager
from lwj_broker.job.running.dispatch import Dispatcher
from lwj_broker.job.running.progress import CANCELLED_BY_USER
from lwj_broker.launch.launcher import Launcher

_SIGNALS = valid_signals()


def check_signal(number: int) -> None:
    if number not in _SIGNALS:
        raise LwjError(f"there is no signal {number}; kill -l lists them")


class Control:
    def __init__(self, manager: JobManager, dispatcher: Dispatcher, launcher: Launcher) -> None:
        self._manager = manager
        self._dispatcher = dispatcher
        self._launcher = launcher

    def signal(self, job: Job, number: int) -> None:
        check_signal(number)
        if job.state not in states.STARTED:
            remedy = "" if job.has_ended else "; use lwj cancel"
            raise LwjError(f"job {job.id} is {job.state}, not running{remedy}", errno.ESRCH)
        if job.id in self._manager.table.external:
            if number not in (SIGINT, SIGTERM, SIGKILL):
                raise LwjError(
                    f"job {job.id} is on {job.get('on')}, where lwj can only end it; use lwj cancel"
                )
            self.cancel(job)
            return
        self._launcher.order(job.ranks, Signal(job.id, number))
        if job.state == states.SYNC and number == SIGCONT:
            self._manager.move(job, states.RUNNING)

    def cancel(self, job: Job, number: int = SIGTERM) -> None:
        """End a job in any state, with no retry. One that runs gets this signal, and then SIGKILL."""
        if job.is_dispatched:
            job.own["stopping"] = True
            self._manager.table.save(job)
            self.stop(job, number)
        elif job.id in self._manager.table.external:
            job.own["stopping"] = True
            self._manager.changed(job)
        elif not job.has_ended:
            self._manager.end_unstarted(job, states.CANCELLED, CANCELLED_BY_USER)

    def stop(self, job: Job, number: int = SIGTERM) -> None:
        """Tell the shells of a cancellation."""
        if job.state == states.SUBMITTED:
            self._dispatcher.recall(job)
        self._launcher.order(job.ranks, Signal(job.id, number, then_kill=True))

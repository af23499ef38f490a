"""Signalling, cancelling and requeueing jobs. Each request replies with the number that it reached."""

import errno
from signal import SIGTERM, Signals, valid_signals
from typing import Any

from lwj.errors import LwjError, printable
from lwj.host.signals import INTERRUPTING_SIGNALS
from lwj.job import states
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.job import bulk
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Job, StopCause
from lwj_broker.job.selection import Selection

_LONGEST_REASON = 200
_SIGNALS = valid_signals()
_NAMES = {int(number): number.name for number in Signals}


class Stopping:
    def __init__(self, lifecycle: Lifecycle, rounds: Rounds) -> None:
        self._lifecycle = lifecycle
        self._table = lifecycle.table
        self._rounds = rounds

    @handles("job.kill")
    def kill_jobs(self, request: Request, jobs: dict[str, Any], signal: int = SIGTERM) -> int:
        """Signal those that run. If ids were given, one of them must."""
        check_signal(signal)
        selection = Selection.parse(jobs).check(self._table)
        targets = list(selection.only(states.STARTED).jobs(self._table))
        if selection.ids and not targets:
            if selection != Selection(selection.ids) or len(selection.ids) > 1:
                raise LwjError("none of these jobs is running; lwj cancel ends those that wait", errno.ESRCH)
            targets = list(selection.jobs(self._table))  # For `signal` to refuse, with its state.
        for job in targets:
            self.signal(job, signal)
        return len(targets)

    @handles("job.cancel", Effect.CHANGES)
    def cancel_jobs(
        self, request: Request, jobs: dict[str, Any], signal: int = SIGTERM, reason: str | None = None
    ) -> None:
        check_signal(signal)
        reason = reason and printable(reason[:_LONGEST_REASON])
        selection = Selection.parse(jobs).check(self._table).only(states.OPEN)
        # Newest first, so that the resources of the running ones do not start the jobs that are to go next.
        chosen = selection.jobs(self._table, newest_first=True)
        bulk.for_each(self._rounds, request, chosen, lambda job: self.cancel(job, signal, reason))

    @handles("job.requeue", Effect.CHANGES)
    def requeue_jobs(self, request: Request, jobs: dict[str, Any]) -> int:
        """Stop those that run, and queue them again. That uses none of their retries."""
        selection = Selection.parse(jobs).require(self._table, states.STARTED, "requeued")
        targets = list(selection.jobs(self._table))
        for job in targets:
            self._lifecycle.stop(job, StopCause.REQUEUE, SIGTERM)
        return len(targets)

    def signal(self, job: Job, number: int) -> None:
        check_signal(number)
        if not job.has_started:
            remedy = "" if job.has_ended else "; use lwj cancel"
            raise LwjError(f"job {job.id} is {job.state}, not running{remedy}", errno.ESRCH)
        name = _NAMES.get(number, f"signal {number}")
        self._lifecycle.signal(job, number, name, interrupts=number in INTERRUPTING_SIGNALS)

    def cancel(self, job: Job, number: int = SIGTERM, reason: str | None = None) -> None:
        """End a job in any phase, with no retry. One that runs gets this signal, and then SIGKILL.

        Without a `reason`, its user has asked for this.
        """
        if job.is_active:
            self._lifecycle.stop(job, StopCause.CANCEL, number, reason)
        elif not job.has_ended:
            self._lifecycle.cancel_unstarted(job, reason)


def check_signal(number: int) -> None:
    if number not in _SIGNALS:
        raise LwjError(f"there is no signal {number}; kill -l lists them")

"""Requests to signal or cancel a selection of jobs. Each replies with the number that it reached."""

import errno
from signal import SIGTERM
from typing import Any

from lwj.errors import LwjError
from lwj.job import states
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.job import bulk
from lwj_broker.job.running.control import Control, check_signal
from lwj_broker.job.selection import Selection
from lwj_broker.job.table import JobTable


class Stopping:
    def __init__(self, table: JobTable, control: Control, rounds: Rounds) -> None:
        self._table = table
        self._control = control
        self._rounds = rounds

    @handles("job.kill")
    def kill(self, request: Request, jobs: dict[str, Any], signal: int = SIGTERM) -> int:
        """Signal those that run. If ids were given, one of them must."""
        check_signal(signal)
        selection = Selection.parse(jobs).check(self._table)
        targets = list(selection.only(states.STARTED).jobs(self._table))
        if selection.ids and not targets:
            if selection != Selection(selection.ids) or len(selection.ids) > 1:
                raise LwjError("none of these jobs is running; lwj cancel ends those that wait", errno.ESRCH)
            targets = list(selection.jobs(self._table))  # For `Control` to refuse, with its state.
        for job in targets:
            self._control.signal(job, signal)
        return len(targets)

    @handles("job.cancel", Effect.CHANGES)
    def cancel(self, request: Request, jobs: dict[str, Any], signal: int = SIGTERM) -> None:
        check_signal(signal)
        selection = Selection.parse(jobs).check(self._table).only(states.OPEN)
        # Newest first, lest the room that the running ones leave start the very jobs that are to go next.
        chosen = selection.jobs(self._table, newest_first=True)
        bulk.for_each(self._rounds, request, chosen, lambda job: self._control.cancel(job, signal))

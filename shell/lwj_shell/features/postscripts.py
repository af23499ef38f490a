"""Running what follows a job once the broker has recorded its result."""

from __future__ import annotations

from collections.abc import Callable

from lwj.job import outcome
from lwj.messages.launch import PostscriptFailed
from lwj_shell.job import Postscript, ShellJob
from lwj_shell.log import log
from lwj_shell.starting import commands
from lwj_shell.tracking.processes import kill_trees


class Postscripts:
    def __init__(self, report: Callable[[PostscriptFailed], object], on_exit: Callable[[], object]) -> None:
        self.owing: dict[tuple[int, int], ShellJob] = {}  # By job and attempt.
        self.running: set[int] = set()
        self._report = report
        self._on_exit = on_exit

    def run(self, attempt: tuple[int, int]) -> None:
        job = self.owing.pop(attempt)
        for postscript in job.postscripts:
            self._start(job, postscript)

    def kill(self) -> None:
        kill_trees(self.running)

    def _start(self, job: ShellJob, postscript: Postscript) -> None:
        def exited(status: int) -> None:
            if status:
                self._complain(job, f"the postscript {outcome.describe(status)}")
            self.running.difference_update([pid])
            self._on_exit()

        try:
            pid = postscript(job, exited)
        except OSError as error:
            self._complain(job, f"cannot start the postscript: {commands.explain(error)}")
        else:
            if pid:
                self.running.add(pid)

    def _complain(self, job: ShellJob, message: str) -> None:
        request = job.start_request
        log(f"job {request.job}: {message}")
        error = outcome.error_line(job.node_allocation.rank, message)
        self._report(PostscriptFailed(request.job, request.attempt, error))

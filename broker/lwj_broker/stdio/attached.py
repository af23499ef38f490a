"""What an attached command does to its job, apart from reading and writing."""

from lwj.job import outcome
from lwj.messages.stdio import Resize
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.job.control.stopping import Stopping, check_signal
from lwj_broker.job.ingest.ingest import Ingest
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Phase
from lwj_broker.launch.launcher import Launcher


class Attached:
    def __init__(self, lifecycle: Lifecycle, ingest: Ingest, stopping: Stopping, launcher: Launcher) -> None:
        self._lifecycle = lifecycle
        self._table = lifecycle.table
        self._ingest = ingest
        self._stopping = stopping
        self._launcher = launcher

    @handles("stdio.interrupt")
    def interrupt(self, request: Request, id: int, number: int) -> None:
        """Cancel the job; if it runs, it gets this signal first."""
        check_signal(number)
        self._stopping.cancel(self._table.get(id), number)

    @handles("stdio.resize")
    def resize(self, request: Request, id: int, rows: int, columns: int) -> None:
        if job := self._table.active.get(id):
            self._launcher.order(job.attempt.ranks, Resize(id, rows & 0xFFFF, columns & 0xFFFF))

    @handles("stdio.launch", Effect.CHANGES)
    def launch(self, request: Request, id: int, error: str | None) -> None:
        """Run a job that was reserved for a pre-launch hook, or fail it with the hook's error."""
        job = self._table.get(id)
        if job.phase is not Phase.RESERVED:
            return
        if error is None:
            self._ingest.run(job)
        else:
            self._lifecycle.end_unstarted(job, outcome.FAILED, error)

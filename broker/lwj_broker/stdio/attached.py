"""What an attached command does to its job, apart from reading and writing."""

from lwj.job import states
from lwj.messages.stdio import Resize
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.job.module import Jobs
from lwj_broker.job.running.control import check_signal
from lwj_broker.launch.launcher import Launcher


class Attached:
    def __init__(self, launcher: Launcher, jobs: Jobs) -> None:
        self._launcher = launcher
        self._jobs = jobs

    @handles("stdio.interrupt")
    def interrupt(self, request: Request, id: int, number: int) -> None:
        """Cancel the job; if it runs, it gets this signal first."""
        check_signal(number)
        self._jobs.control.cancel(self._jobs.table.get(id), number)

    @handles("stdio.resize")
    def resize(self, request: Request, id: int, rows: int, columns: int) -> None:
        if job := self._jobs.table.dispatched.get(id):
            self._launcher.order(job.ranks, Resize(id, rows & 0xFFFF, columns & 0xFFFF))

    @handles("stdio.launch", Effect.CHANGES)
    def launch(self, request: Request, id: int, error: str | None) -> None:
        """Run a job that was reserved for a pre-launch hook, or fail it with the hook's error."""
        job = self._jobs.table.get(id)
        if job.state != states.RESERVED:
            return
        if error is None:
            self._jobs.ingest.run(job)
        else:
            self._jobs.manager.end_unstarted(job, states.FAILED, error)

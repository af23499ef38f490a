"""A run of a timed job, as an ordinary job."""

import socket
from collections.abc import Callable

from lwj.errors import LwjError
from lwj.job import states
from lwj.timed import chronos
from lwj_broker.job.module import Jobs
from lwj_broker.timed.shelf import Shelf
from lwj_broker.timed.timed_job import Run, TimedJob


class JobRunner:
    def __init__(self, jobs: Jobs, shelf: Shelf, complain: Callable[[str], object]) -> None:
        self._jobs = jobs
        self._shelf = shelf
        self._complain = complain

    def start(self, timed: TimedJob, run: Run) -> int | None:
        try:
            return self._submit(timed, run)
        except LwjError as error:
            self._complain(f"timed job {timed.name} cannot run: {error}")
            return None

    def _submit(self, timed: TimedJob, run: Run) -> int:
        request = {
            "name": timed.name,
            **timed.fields,
            "cmdline": chronos.with_arguments(timed.fields["cmdline"], run.arguments),
            "environ": self._shelf.environ(timed) | _variables(timed, run),
        }
        added = self._jobs.ingest.add(None, request, user_file=timed.user_file, site_files=timed.site_files)
        job = self._jobs.table.get(added["first"])
        if job.has_ended:  # As one does that is to run after a job that failed.
            raise LwjError(f"job {job.id} is {job.state}: {job.get('reason')}")
        return job.id

    def is_waiting(self, job_id: int) -> bool:
        return self._jobs.table.get(job_id).state in states.WAITING

    def cancel(self, job_id: int) -> None:
        self._jobs.control.cancel(self._jobs.table.get(job_id))


def _variables(timed: TimedJob, run: Run) -> dict[str, str]:
    job = chronos.described(timed.fields, timed.chronos)
    return {
        "CHRONOS_JOB_NAME": timed.name,
        "CHRONOS_JOB_OWNER": job["owner"],
        "CHRONOS_JOB_RUN_TIME": str(int(run.queued * 1000)),
        "CHRONOS_JOB_RUN_ATTEMPT": str(run.attempt),
        "CHRONOS_RESOURCE_CPU": str(job["cpus"]),
        "CHRONOS_RESOURCE_MEM": str(job["mem"]),
        "CHRONOS_RESOURCE_DISK": str(job["disk"]),
        "CHRONOS_RESOURCE_GPU": str(job["gpus"]),
        "HOST": socket.gethostname(),
        "MESOS_TASK_ID": run.task_id(timed.name),
        "mesos_task_id": run.task_id(timed.name),
    }

"""A run of a cron job, as an ordinary job."""

import socket
from collections.abc import Callable

from lwj.cron import chronos
from lwj.errors import LwjError
from lwj.job import states
from lwj_broker.cron.cron_job import CronJob, Run
from lwj_broker.cron.store import CronStore
from lwj_broker.job.control.stopping import Stopping
from lwj_broker.job.ingest.ingest import Ingest
from lwj_broker.job.table import JobTable


class JobRunner:
    def __init__(
        self,
        table: JobTable,
        ingest: Ingest,
        stopping: Stopping,
        cron_store: CronStore,
        complain: Callable[[str], object],
    ) -> None:
        self._table = table
        self._ingest = ingest
        self._stopping = stopping
        self._cron_store = cron_store
        self._complain = complain

    def start(self, cron_job: CronJob, run: Run) -> int | None:
        try:
            return self._submit(cron_job, run)
        except LwjError as error:
            self._complain(f"cron job {cron_job.name} cannot run: {error}")
            return None

    def _submit(self, cron_job: CronJob, run: Run) -> int:
        request = {
            "name": cron_job.name,
            **cron_job.fields,
            "cmdline": chronos.with_arguments(cron_job.fields["cmdline"], run.arguments),
            "environ": self._cron_store.environ(cron_job) | _variables(cron_job, run),
        }
        added = self._ingest.add(None, request, user_file=cron_job.user_file, site_files=cron_job.site_files)
        job = self._table.get(added["first"])
        if job.has_ended:  # As one does that is to run after a job that failed.
            raise LwjError(f"job {job.id} is {job.state}: {job.result.reason}")
        return job.id

    def is_waiting(self, job_id: int) -> bool:
        return self._table.get(job_id).state in states.WAITING

    def cancel(self, job_id: int) -> None:
        self._stopping.cancel(self._table.get(job_id))


def _variables(cron_job: CronJob, run: Run) -> dict[str, str]:
    job = chronos.described(cron_job.fields, cron_job.chronos)
    return {
        "CHRONOS_JOB_NAME": cron_job.name,
        "CHRONOS_JOB_OWNER": job["owner"],
        "CHRONOS_JOB_RUN_TIME": str(int(run.queued * 1000)),
        "CHRONOS_JOB_RUN_ATTEMPT": str(run.attempt),
        "CHRONOS_RESOURCE_CPU": str(job["cpus"]),
        "CHRONOS_RESOURCE_MEM": str(job["mem"]),
        "CHRONOS_RESOURCE_DISK": str(job["disk"]),
        "CHRONOS_RESOURCE_GPU": str(job["gpus"]),
        "HOST": socket.gethostname(),
        "MESOS_TASK_ID": run.task_id(cron_job.name),
        "mesos_task_id": run.task_id(cron_job.name),
    }

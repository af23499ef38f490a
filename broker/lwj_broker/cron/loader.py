"""Stands in for the cron service, so that an instance that has no cron jobs does not even import it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lwj.settings import Settings
from lwj_broker.core.rounds import Rounds
from lwj_broker.cron import KVS_KEY
from lwj_broker.job.control.stopping import Stopping
from lwj_broker.job.feed import Changes
from lwj_broker.job.ingest.ingest import Ingest
from lwj_broker.job.table import JobTable
from lwj_broker.kvs.service import Kvs

if TYPE_CHECKING:
    from lwj_broker.cron.service import CronJobs


class CronLoader:
    def __init__(
        self,
        settings: Settings,
        rounds: Rounds,
        kvs: Kvs,
        table: JobTable,
        ingest: Ingest,
        stopping: Stopping,
        complain: Callable[[str], object],
    ) -> None:
        self._kvs = kvs
        self._arguments = settings, rounds, kvs, table, ingest, stopping, complain
        self._service: CronJobs | None = None

    def service(self) -> "CronJobs":
        from lwj_broker.cron.service import CronJobs

        self._service = self._service or CronJobs(*self._arguments)
        return self._service

    def resume(self) -> None:
        """Call this once there are nodes to run on, yet before the jobs of an earlier broker can end."""
        if self._kvs.find(KVS_KEY):
            self.service()

    def has_jobs(self) -> bool:
        return bool(self._service and self._service.scheduler.cron_job)

    def hear(self, changes: Changes) -> None:
        if self._service:
            self._service.hear(changes)

    def save(self) -> None:
        if self._service:
            self._service.save()

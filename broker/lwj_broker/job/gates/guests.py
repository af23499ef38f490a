"""Jobs that `--jobid` runs inside another, their host. Its allocation lasts until they are gone too."""

import signal
import time
from collections.abc import Sequence

from lwj.messages.launch import Signal
from lwj_broker.job.job import Job
from lwj_broker.job.manager import Fields, JobManager
from lwj_broker.launch.launcher import Launcher
from lwj_broker.sched.scheduler import Scheduler


class Guests:
    """Also the gate at which a host's next attempt waits, for a job can have only one allocation."""

    def __init__(self, manager: JobManager, scheduler: Scheduler, launcher: Launcher) -> None:
        self._manager = manager
        self._table = manager.table
        self._scheduler = scheduler
        self._launcher = launcher
        self.by_host: dict[int, set[int]] = {}
        self._outlived: set[int] = set()  # The hosts whose allocations only their guests still hold.
        self._waiting: set[int] = set()  # Those of them that are to run again.
        manager.gates.append(self)

    def add(self, guest: Job) -> None:
        host = guest.get("inside")
        self.by_host.setdefault(host, set()).add(guest.id)
        if host not in self._table.dispatched:  # It ended under an earlier broker.
            self._kill(guest)

    def release(self, job: Job) -> None:
        """Free the allocation of a job that no shell has any more, or leave that to the last of its guests."""
        if job.id in self.by_host:
            self._outlived.add(job.id)
            for guest in self.by_host[job.id]:
                self._kill(self._table.dispatched[guest])
        else:
            self._scheduler.release(job.id, time.time())
        host = job.get("inside")
        if host in self.by_host:
            self.by_host[host].discard(job.id)
            if not self.by_host[host]:
                self._vacate(host)

    def keep(self, ids: Sequence[int], fields: Fields) -> bool:
        if len(ids) != 1 or ids[0] not in self._outlived:
            return False
        self._waiting.add(ids[0])
        return True

    def withdraw(self, job: Job) -> None:
        self._waiting.discard(job.id)

    def reason(self, job: Job) -> str | None:
        return "waiting for the jobs inside its last attempt to die" if job.id in self._waiting else None

    def _vacate(self, host: int) -> None:
        del self.by_host[host]
        if host in self._outlived:
            self._outlived.remove(host)
            self._scheduler.release(host, time.time())
        if host in self._waiting:
            self._waiting.remove(host)
            self._manager.queue([host], self._table.get(host).fields)

    def _kill(self, guest: Job) -> None:
        self._launcher.order(guest.ranks, Signal(guest.id, signal.SIGKILL))

"""The requests about workers that are the same for every kind of source.

workers.invite                  The text of a new invitation.
workers.revoke                  End those of `workers.invite`. The reply is as for `workers.remove`.
workers.list                    The sources and the workers.
workers.pause, .resume {names}  Of sources; with no names, of all.
workers.remove {names, force}   Sources or workers. The reply names the workers that are `finishing` jobs.
"""

import errno
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from lwj.errors import LwjError, nearest, quoted
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.job.model import Job
from lwj_broker.resource.drains import DRAINED, Drains
from lwj_broker.workers.invitations import BY_HAND
from lwj_broker.workers.pool import WorkerPool
from lwj_broker.workers.recovery import WorkerRecovery
from lwj_broker.workers.roster import REMOVED, Worker
from lwj_broker.workers.source import Source


class WorkerRequests:
    def __init__(
        self,
        pool: WorkerPool,
        recovery: WorkerRecovery,
        drains: Drains,
        sources: Callable[[], Iterable[Source]],
    ) -> None:
        self._pool = pool
        self._roster = pool.roster
        self._jobs_by_rank = recovery.jobs_by_rank
        self._drains = drains
        self._sources = sources

    @handles("workers.invite", Effect.ADDS)
    def invite(self, request: Request) -> str:
        return self._pool.invite(BY_HAND, None)

    @handles("workers.revoke", Effect.CHANGES)
    def revoke(self, request: Request) -> dict[str, Any]:
        workers = self._roster.of(BY_HAND)
        self._pool.revoke(BY_HAND)
        for worker in workers:
            self._pool.dismiss(worker, "its invitation was revoked", force=False)
        return self._finishing(workers)

    @handles("workers.list")
    def list_all(self, request: Request) -> dict[str, Any]:
        jobs = self._jobs_by_rank()
        return {
            "sources": [source.describe() for source in self._sources()],
            "workers": [
                _describe(worker, jobs[rank], self._drains.reason(rank, None))
                for rank, worker in self._roster.workers.items()
            ],
            "invitations": self._pool.invitations.count(BY_HAND),
            "port": self._pool.port.number,
        }

    @handles("workers.pause", Effect.CHANGES)
    def pause(self, request: Request, names: list[str]) -> None:
        for source in self._sources_named(names):
            source.pause()

    @handles("workers.resume", Effect.CHANGES)
    def resume(self, request: Request, names: list[str]) -> None:
        for source in self._sources_named(names):
            source.resume()

    @handles("workers.remove", Effect.CHANGES)
    def remove(self, request: Request, names: list[str], force: bool = False) -> dict[str, Any]:
        sources = {source.name: source for source in self._sources()}
        workers = list(self._roster.workers.values())
        _check_names(names, [*sources, *(worker.name for worker in workers)], "source or worker")
        alone = [worker for worker in workers if worker.name in names and worker.name not in sources]
        for name in sources.keys() & names:
            sources[name].remove(force=force)
        for worker in alone:
            self._pool.dismiss(worker, REMOVED, force=force)
        self._pool.reconsider()
        return self._finishing([worker for worker in workers if worker.source in names or worker in alone])

    def _finishing(self, workers: Iterable[Worker]) -> dict[str, Any]:
        jobs = self._jobs_by_rank()
        return {
            "finishing": [worker.name for worker in workers if jobs[worker.rank] and not worker.is_evicted]
        }

    def _sources_named(self, names: list[str]) -> list[Source]:
        sources = {source.name: source for source in self._sources()}
        for name in names:
            if name not in sources and self._roster.named(name):
                raise LwjError(f"{quoted(name)} is a worker, not a source; lwj drain keeps jobs off it")
        if not sources:
            raise LwjError("the instance has no source of workers; lwj workers add makes one", errno.ENOENT)
        _check_names(names, list(sources), "source")
        for name in names:
            if sources[name].is_removed:
                raise LwjError(f"the source {quoted(name)} is being removed; add it again when it has gone")
        return [sources[name] for name in names or sources if not sources[name].is_removed]


def _check_names(names: Iterable[str], known: Sequence[str], what: str) -> None:
    for name in names:
        if name not in known:
            remedy = nearest(name, known, "lwj workers list shows them")
            raise LwjError(f"there is no {what} {quoted(name)}; {remedy}", errno.ENOENT)


def _describe(worker: Worker, jobs: list[Job], drain: str | None) -> dict[str, Any]:
    inventory = worker.inventory
    state = "leaving" if worker.cause else "busy" if jobs else "idle"
    reason = worker.cause or (drain and f"{DRAINED}: {drain}")
    if worker.absent_since is not None:
        state, reason = "joining" if worker.is_connected else "unreachable", worker.cause or worker.link_fault
    return {
        "name": worker.name,
        "rank": worker.rank,
        "host": inventory.host,
        "source": worker.source,
        "tag": worker.tag or None,
        "state": state,
        "reason": reason,
        "cores": inventory.cores,
        "gpus": len(inventory.gpus),
        "mem": inventory.mem,
        "jobs": sorted(job.id for job in jobs),
        "joined_time": worker.joined_time,
        "end_time": worker.end_time,
    }

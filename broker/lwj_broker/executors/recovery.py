"""Squaring the store with the shells, after a broker or a shell has died.

The store names each rank's shell before any start request goes to it. So when a shell says `Hello`, each
dispatched job is in one of three cases: that shell has it, and it is adopted; the named shell is known not
to have begun it, and it waits again; or it may have begun, and the attempt is lost. A new broker decides
once every rank's shell has reported, since a job may span them. It does not wait for workers: each is
taken to hold its jobs until it says otherwise (`workers/recovery.py`).
"""

import os
import signal
import time
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence

from lwj import wire
from lwj.host.processes import boot_id
from lwj.job import outcome
from lwj.messages.launch import (
    Abort,
    Acknowledge,
    Attempts,
    Ended,
    Hello,
    Revoked,
    ShellId,
    Signal,
)
from lwj.messages.packing import Message
from lwj.resource.inventory import Inventory
from lwj_broker.executors.fences import Fences
from lwj_broker.executors.shell import ShellExecutor
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import Job, Phase
from lwj_broker.launch.launcher import Launcher, hears
from lwj_broker.storage.store import Store

_SCHEMA = "CREATE TABLE IF NOT EXISTS shells (rank INTEGER PRIMARY KEY, id BLOB NOT NULL)"
_HALF_STARTED = "the broker of rank 0 died while only some of its ranks had the job"


class _Findings:
    """What the shells first told this broker, put together."""

    def __init__(self, hellos: Collection[Hello], former_shells: Iterable[ShellId]) -> None:
        self.former = {shell.rank: shell for shell in former_shells}
        self.survivors = {each.rank for each in hellos if each.continues(self.former.get(each.rank))}
        self.held = {(each.rank, *attempt) for each in hellos for attempt in each.attempts}
        self.cleared = {rank: begun for each in hellos for rank, begun in each.cleared.items()}

    def holders(self, job: Job, workers: Container[int]) -> list[int]:
        attempt = job.attempt
        return [
            rank for rank in attempt.ranks if (rank, job.id, attempt.number) in self.held or rank in workers
        ]

    def loss(self, job: Job, rank: int) -> Ended:
        shell = self.former.get(rank)
        if shell and rank in self.cleared:
            reason = f"rank {rank} ended with the broker of rank 0" if rank else _shell_died(shell)
            return _lost(job, reason, rank)
        doubt = "was running" if job.phase >= Phase.RUNNING else "may have started"
        if shell and shell.host == os.uname().nodename and shell.boot != boot_id():
            return _lost(job, f"it {doubt} when {shell.host} went down", rank)
        return _lost(job, f"it {doubt} when the instance was lost on {shell.host if shell else 'its host'}")


class Recovery:
    workers: Container[int] = ()  # Their ranks.
    departure: Callable[[int], str | None] = staticmethod(lambda _rank: None)  # If a worker has left a rank.
    on_recovered: Sequence[Callable[[], object]] = ()

    def __init__(
        self, lifecycle: Lifecycle, shells: ShellExecutor, fences: Fences, launcher: Launcher, store: Store
    ) -> None:
        store.declare(_SCHEMA)
        self._lifecycle = lifecycle
        self._active = lifecycle.table.active
        self._shells = shells
        self._fences = fences
        self._launcher = launcher
        self._store = store
        self.former_shells = tuple(
            ShellId(*wire.unpack(packed)) for (packed,) in store.read("SELECT id FROM shells")
        )
        self._shell_ids: dict[int, ShellId] = {}
        self._unheard: set[int] = set()
        self._first_words: dict[int, Hello] = {}  # Of the shells that wait for an answer.
        self._gone: set[int] = set()
        self._is_enabled = False
        self._locking_ranks: set[int] = set()

    def await_shells(self, inventories: Collection[Inventory]) -> None:
        """Call this once, when every rank has joined and before any report or request is heard."""
        self._unheard = {each.rank for each in inventories}
        self._locking_ranks = {each.rank for each in inventories if each.has_real_gpus}
        self._is_enabled = self._shells.awaits_shells = True

    def stop_awaiting(self, rank: int, _reason: str = "") -> None:
        """The rank is lost, or has left."""
        self._gone.add(rank)
        self._cross_off(rank)

    def _cross_off(self, rank: int) -> None:
        if rank in self._unheard:
            self._unheard.remove(rank)
            if not self._unheard:
                self._inherit()

    @hears(Hello)
    def hello(self, hello: Hello) -> None:
        if hello.rank in self.workers:
            return
        if not self._is_enabled:  # The broker is read-only.
            self._launcher.answer_for_shell(hello.rank, [])
            return
        rank, shell = hello.rank, ShellId(*hello.shell)
        self._shell_ids[rank] = shell
        if self._unheard:
            self._first_words[rank] = hello
            self._cross_off(rank)
            return
        self._record([shell])
        jobs = [job for job in self._active.values() if rank in job.attempt.ranks and rank not in self._gone]
        of_retired_shells = set(hello.attempts)
        jobs = [job for job in jobs if (job.id, job.attempt.number) not in of_retired_shells]
        self._launcher.answer_for_shell(
            rank, [report for job in jobs for report in self._after_its_shell(job, hello)]
        )

    def _record(self, shells: Iterable[ShellId]) -> None:
        rows = [(shell.rank, wire.pack(shell)) for shell in shells]
        self._store.write_many("REPLACE INTO shells VALUES (?, ?)", rows)

    def _after_its_shell(self, job: Job, hello: Hello) -> list[Message]:
        """What the shell that died under this broker would have had to say of a job."""
        if len(job.attempt.allocation) == 1 and is_known_unbegun(job, hello.rank, hello.cleared):
            return [Revoked(job.id, job.attempt.number)]
        ended = _lost(job, _shell_died(self._shell_ids[hello.rank]), hello.rank)
        self._remember(job, ended)
        return [ended] if len(job.attempt.allocation) == 1 else [Abort(job.id, job.attempt.number), ended]

    def _remember(self, job: Job, loss: Ended) -> None:
        """No shell will know of the loss, should this broker die before the job has ended."""
        self._lifecycle.abort(job, loss.reason, lost_at=time.time())

    def _inherit(self) -> None:
        """Deal with what an earlier broker dispatched. Then reports and start requests may flow again."""
        hellos = [each for each in self._first_words.values() if each.rank not in self._gone]
        found = _Findings(hellos, self.former_shells)
        allocated: set[int] = set()
        for hello in hellos:
            self.disown_strays(hello)
            self._fences.note(hello)
            for queue in hello.queues:
                self._adopt(queue, hello.rank, found, allocated)
        self._adopt_unqueued(found, allocated)
        for job in self._shells.jobs():
            self._square(job, found)
        self._fences.settle(unheard=self.workers)
        self._store.write("DELETE FROM shells")
        # A rank that was lost before it spoke may have left tasks, which its next shell must find.
        self._record(shell for shell in self.former_shells if shell.rank in self._gone)
        self._record(self._shell_ids.values())
        self._shells.awaits_shells = False
        for rank in self._first_words:
            self._launcher.answer_for_shell(rank, [])
        self._first_words.clear()
        for action in self.on_recovered:
            action()

    def _is_dispatched(self, job_id: int, attempt: int, rank: int) -> bool:
        job = self._active.get(job_id)
        return job is not None and job.attempt.number == attempt and rank in job.attempt.ranks

    def disown_strays(self, hello: Hello) -> None:
        """Acknowledge results that are recorded already, and kill the jobs that have no allocation."""
        rank = hello.rank
        unended = {job for queue in hello.queues for job in queue}
        unended -= {job for job, attempt in hello.attempts if self._is_dispatched(job, attempt, rank)}
        for job, attempt in hello.attempts:
            if job in unended:
                self._launcher.order([rank], Signal(job, signal.SIGKILL))
            elif not self._is_dispatched(job, attempt, rank):
                self._launcher.order([rank], Acknowledge(job, attempt))

    def _adopt(self, queue: Iterable[int], rank: int, found: _Findings, allocated: set[int]) -> None:
        before = None
        for job_id in queue:
            job = self._active.get(job_id)
            if job and job_id not in allocated and (rank, job_id, job.attempt.number) in found.held:
                allocated.add(job_id)
                self._shells.adopt(job, after=before)
                before = job_id

    def _adopt_unqueued(self, found: _Findings, allocated: set[int]) -> None:
        queued = [self._active[job_id] for job_id in allocated]
        others = [job for job in self._shells.jobs() if job.id not in allocated]
        on_workers = {
            job.id: job for job in others if any(rank in self.workers for rank in job.attempt.ranks)
        }
        held = [job for job in others if job.id not in on_workers and found.holders(job, ())]
        for job in (*on_workers.values(), *still_allocated(held, queued)):
            self._shells.adopt(job, after=None)

    def _square(self, job: Job, found: _Findings) -> None:
        holders = found.holders(job, self.workers)
        missing = [rank for rank in job.attempt.ranks if rank not in holders]
        replaced = [rank for rank in missing if rank not in found.survivors]
        loss = None
        if replaced:
            is_unbegun = all(is_known_unbegun(job, rank, found.cleared) for rank in replaced)
            loss = self._loss(job, replaced[0], found) if holders or not is_unbegun else None
        elif missing and (has_begun(job) or (holders and self._needs_locks(job, missing))):
            loss = _lost(job, job.attempt.abort_reason or _HALF_STARTED, missing[0])
        if not holders:
            self._launcher.hear(0, [loss or Revoked(job.id, job.attempt.number)])
            return
        if loss:
            self._remember(job, loss)
            self._launcher.inherit(holders, job.id, job.attempt.number, loss)
            return
        self._launcher.inherit(job.attempt.ranks, job.id, job.attempt.number)
        if missing:
            self._launcher.start_again(missing, self._shells.start_requests.write(job))
        self._shells.repeat_orders(job, job.attempt.ranks)

    def _loss(self, job: Job, rank: int, found: _Findings) -> Ended:
        if departure := self.departure(rank):
            return _lost(job, job.attempt.abort_reason or departure)
        return found.loss(job, rank)

    def _needs_locks(self, job: Job, ranks: Collection[int]) -> bool:
        """A shell unlocks GPUs for which no start request came, so another instance may have them by now."""
        locking = self._locking_ranks.intersection(ranks)
        return any(node.gpus and node.rank in locking for node in job.attempt.allocation)


def still_allocated(unqueued: Iterable[Job], queued: Iterable[Job]) -> Iterator[Job]:
    """A job that a shell no longer runs keeps its allocation until its end is heard, for steps may use it.

    Only a prefetched job can have taken its place.
    """

    def place(job: Job) -> tuple[int, ...]:
        return job.attempt.allocation[0].rank, *job.attempt.allocation[0].cores

    taken = {place(job) for job in queued if not job.spec.parent}
    for job in unqueued:
        if job.spec.parent or len(job.attempt.allocation) > 1:
            yield job
        elif place(job) not in taken:
            taken.add(place(job))
            yield job


def has_begun(job: Job) -> bool:
    return job.attempt.starting_time is not None


def is_known_unbegun(job: Job, rank: int, cleared: dict[int, Attempts | None]) -> bool:
    begun = cleared.get(rank)
    return begun is not None and (job.id, job.attempt.number) not in begun and not has_begun(job)


def _shell_died(shell: ShellId) -> str:
    return f"the job shell of rank {shell.rank} on {shell.host} died"


def _lost(job: Job, reason: str, cleared_rank: int | None = None) -> Ended:
    """The tasks on a `cleared_rank` are known to be dead. So are rank 0's, or its store would not be ours."""
    now = time.time()
    lost = Ended(job.id, job.attempt.number, {}, now, now, failed=True, reason=reason, lost=True)
    if cleared_rank is None:
        return lost._replace(tasks_may_live=job.attempt.ranks != [0])
    return lost._replace(errors=(outcome.error_line(cleared_rank, reason),))

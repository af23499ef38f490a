"""Squaring the store with the shells, after a broker or a shell has died.

The store names each rank's shell before any start request goes to it. So when a shell reports what it is
`Hello`, each dispatched job is in one of three cases: that shell has it, and it is adopted; the named shell
is known not to have begun it, and it waits again; or it may have begun, and the attempt is lost. A new broker
decides once every rank's shell has reported, for a job may span them.
"""

import os
import signal
import time
from collections import defaultdict
from collections.abc import Collection, Iterable

from lwj import wire
from lwj.host.processes import boot_id
from lwj.job import outcome, states
from lwj.messages.launch import (
    Abort,
    Acknowledge,
    Attempts,
    Ended,
    Fence,
    FenceCount,
    FenceRelease,
    Hello,
    Revoked,
    SetWalltime,
    ShellId,
    Signal,
)
from lwj.messages.packing import Message
from lwj.resource.inventory import Inventory
from lwj_broker.job.job import Job
from lwj_broker.job.manager import JobManager
from lwj_broker.job.running.control import Control
from lwj_broker.job.running.dispatch import Dispatcher
from lwj_broker.job.table import IS_OPEN
from lwj_broker.launch.launcher import Launcher
from lwj_broker.storage.store import Store

_SCHEMA = "CREATE TABLE IF NOT EXISTS shells (rank INTEGER PRIMARY KEY, id BLOB NOT NULL)"
_HALF_STARTED = "the broker of rank 0 died while only some of its ranks had the job"
_UNTOUCHED = f"{IS_OPEN} AND state = {states.NUMBERS[states.SUBMITTED]} AND own IS NULL"


class _Findings:
    """What the shells first told this broker, put together."""

    def __init__(self, hellos: Collection[Hello], former_shells: Iterable[ShellId]) -> None:
        self.former = {shell.rank: shell for shell in former_shells}
        self.survivors = {each.rank for each in hellos if self.former.get(each.rank) == each.shell}
        self.held = {(each.rank, *attempt) for each in hellos for attempt in each.attempts}
        self.cleared = {rank: begun for each in hellos for rank, begun in each.cleared.items()}

    def holders(self, job: Job) -> list[int]:
        return [rank for rank in job.ranks if (rank, job.id, job.attempt) in self.held]

    def loss(self, job: Job, rank: int) -> Ended:
        shell = self.former.get(rank)
        if shell and rank in self.cleared:
            reason = f"rank {rank} ended with the broker of rank 0" if rank else _shell_died(shell)
            return _lost(job, reason, rank)
        doubt = "was running" if job.state in (states.RUNNING, states.COMPLETING) else "may have started"
        if shell and shell.host == os.uname().nodename and shell.boot != boot_id():
            return _lost(job, f"it {doubt} when {shell.host} went down", rank)
        return _lost(job, f"it {doubt} when the instance was lost on {shell.host if shell else 'its host'}")


class Recovery:
    def __init__(
        self, manager: JobManager, dispatcher: Dispatcher, control: Control, launcher: Launcher, store: Store
    ) -> None:
        store.declare(_SCHEMA)
        self._manager = manager
        self._dispatched = manager.table.dispatched
        self._dispatcher = dispatcher
        self._control = control
        self._launcher = launcher
        self._store = store
        self.former_shells = tuple(
            ShellId._make(wire.unpack(packed)) for (packed,) in store.read("SELECT id FROM shells")
        )
        self._shells: dict[int, ShellId] = {}
        self._unheard: set[int] = set()
        self._first_words: dict[int, Hello] = {}  # Of the shells that wait for an answer.
        self._gone: set[int] = set()
        self._locking_ranks: set[int] = set()
        launcher.listen(Hello, self._hear)

    def resume(self, inventories: Collection[Inventory]) -> None:
        """Call this once, when every rank has joined and before any report or request is heard."""
        self._unheard = {each.rank for each in inventories}
        self._locking_ranks = {each.rank for each in inventories if each.has_real_gpus}
        self._dispatcher.awaits_shells = True
        table = self._manager.table
        for job in list(table.select(f"WHERE {IS_OPEN} AND own IS NOT NULL ORDER BY id")):
            if job.is_dispatched:
                self._dispatched[job.id] = job
            elif job.state == states.SUBMITTED:
                self._manager.queue([job.id], job.fields)
        spans = f"SELECT spec, min(id), max(id), count(*) FROM jobs WHERE {_UNTOUCHED} GROUP BY spec"
        for spec, first, last, count in table.query(spans).fetchall():
            ids: range | list[int] = range(first, last + 1)
            if len(ids) != count:
                members = f"SELECT id FROM jobs WHERE {_UNTOUCHED} AND id BETWEEN ? AND ? ORDER BY id"
                ids = [job_id for (job_id,) in table.query(members, (first, last))]
            self._manager.queue(ids, table.spec(spec).fields)

    def stop_awaiting(self, rank: int) -> None:
        """The rank is lost, or has left."""
        self._gone.add(rank)
        self._cross_off(rank)

    def _cross_off(self, rank: int) -> None:
        if rank in self._unheard:
            self._unheard.remove(rank)
            if not self._unheard:
                self._inherit()

    def _hear(self, hello: Hello) -> None:
        rank, shell = hello.rank, ShellId._make(hello.shell)
        self._shells[rank] = shell
        if self._unheard:
            self._first_words[rank] = hello
            self._cross_off(rank)
            return
        self._record([shell])
        jobs = [job for job in self._dispatched.values() if rank in job.ranks and rank not in self._gone]
        self._launcher.answer_for_shell(
            rank, [report for job in jobs for report in self._after_its_shell(job, hello)]
        )

    def _record(self, shells: Iterable[ShellId]) -> None:
        rows = [(shell.rank, wire.pack(shell)) for shell in shells]
        self._store.write_many("REPLACE INTO shells VALUES (?, ?)", rows)

    def _after_its_shell(self, job: Job, hello: Hello) -> list[Message]:
        """What the shell that died under this broker would have had to say of a job."""
        if len(job.allocation) == 1 and _is_known_unbegun(job, hello.rank, hello.cleared):
            return [Revoked(job.id, job.attempt)]
        ended = _lost(job, _shell_died(self._shells[hello.rank]), hello.rank)
        self._remember(job, ended)
        return [ended] if len(job.allocation) == 1 else [Abort(job.id, job.attempt), ended]

    def _remember(self, job: Job, loss: Ended) -> None:
        """No shell will know of the loss, should this broker die before the job has ended."""
        job.own.setdefault("starting-time", time.time())
        job.own["reason"] = loss.reason
        self._manager.table.save(job)

    def _inherit(self) -> None:
        """Deal with what an earlier broker dispatched, and then let the shells' reports and new start
        requests flow.
        """
        hellos = [each for each in self._first_words.values() if each.rank not in self._gone]
        found = _Findings(hellos, self.former_shells)
        allocated: set[int] = set()
        for hello in hellos:
            self._disown_strays(hello)
            for queue in hello.queues:
                self._adopt(queue, hello.rank, found, allocated)
        for job in list(self._dispatched.values()):
            self._square(job, found, is_allocated=job.id in allocated)
        fences = self._fix_fences(hellos)
        self._store.write("DELETE FROM shells")
        self._record(self._shells.values())
        self._dispatcher.awaits_shells = False
        for rank in self._first_words:
            self._launcher.answer_for_shell(rank, fences[rank])
        self._first_words.clear()

    def _is_dispatched(self, job_id: int, attempt: int, rank: int) -> bool:
        job = self._dispatched.get(job_id)
        return job is not None and job.attempt == attempt and rank in job.ranks

    def _disown_strays(self, hello: Hello) -> None:
        """Results that are recorded already, or tasks with no allocation: the store was replaced."""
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
            job = self._dispatched.get(job_id)
            if job and job_id not in allocated and (rank, job_id, job.attempt) in found.held:
                allocated.add(job_id)
                self._dispatcher.adopt(job, after=before)
                before = job_id

    def _square(self, job: Job, found: _Findings, *, is_allocated: bool) -> None:
        holders = found.holders(job)
        missing = [rank for rank in job.ranks if rank not in holders]
        replaced = [rank for rank in missing if rank not in found.survivors]
        loss = None
        if replaced:
            is_unbegun = all(_is_known_unbegun(job, rank, found.cleared) for rank in replaced)
            loss = found.loss(job, replaced[0]) if holders or not is_unbegun else None
        elif missing and (_has_begun(job) or (holders and self._needs_locks(job, missing))):
            loss = _lost(job, job.own.get("reason", _HALF_STARTED), missing[0])
        if not holders:
            self._launcher.hear(0, [loss or Revoked(job.id, job.attempt)])
            return
        if loss:
            self._remember(job, loss)
            self._launcher.inherit(holders, job.id, job.attempt, loss)
            return
        self._launcher.inherit(job.ranks, job.id, job.attempt)
        if missing:
            if not is_allocated:
                self._dispatcher.adopt(job, after=None)
            self._launcher.start_again(missing, self._dispatcher.start_requests.write(job))
        # These orders may have died with the earlier broker.
        if "walltime" in job.own:
            self._launcher.order(job.ranks, SetWalltime(job.id, job.own["walltime"]))
        if "stopping" in job.own:
            self._control.stop(job)

    def _needs_locks(self, job: Job, ranks: Collection[int]) -> bool:
        """A shell lets go of the GPUs for which no start request came, so another instance may have them by
        now.
        """
        return any(
            node_allocation.gpus
            and node_allocation.rank in ranks
            and node_allocation.rank in self._locking_ranks
            for node_allocation in job.allocation
        )

    def _fix_fences(self, hellos: Iterable[Hello]) -> defaultdict[int, list[Fence]]:
        """Release the ranks that missed a release. Returns, by rank, the fences that are still open."""
        counts: defaultdict[int, dict[int, FenceCount]] = defaultdict(dict)
        for hello in hellos:
            for count in hello.fences:
                if self._is_dispatched(count.job, count.attempt, hello.rank):
                    counts[count.job][hello.rank] = count
        still_open: defaultdict[int, list[Fence]] = defaultdict(list)
        for by_rank in counts.values():
            foremost = max(by_rank.values(), key=lambda count: count.passed)
            for rank, (job, attempt, passed, _, waiting_with) in by_rank.items():
                if passed < foremost.passed:
                    self._launcher.order([rank], FenceRelease(job, attempt, foremost.released_with or {}))
                elif waiting_with is not None:
                    still_open[rank].append(Fence(job, attempt, waiting_with))
        return still_open


def _has_begun(job: Job) -> bool:
    return "starting-time" in job.own


def _is_known_unbegun(job: Job, rank: int, cleared: dict[int, Attempts | None]) -> bool:
    begun = cleared.get(rank)
    return begun is not None and (job.id, job.attempt) not in begun and not _has_begun(job)


def _shell_died(shell: ShellId) -> str:
    return f"the job shell of rank {shell.rank} on {shell.host} died"


def _lost(job: Job, reason: str, cleared_rank: int | None = None) -> Ended:
    """With an error in a rank's name, a retry need not wait for the tasks there to be dead: they are."""
    now = time.time()
    errors = () if cleared_rank is None else (outcome.error_line(cleared_rank, reason),)
    return Ended(job.id, job.attempt, {}, now, now, failed=True, reason=reason, errors=errors)

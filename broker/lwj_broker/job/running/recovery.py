"""Squaring the store with the shells, after a broker or a shell has died.

The store names each rank's shell before any grant goes to it. So when a shell reports what it is `Holding`,
each granted job is in one of three cases: that shell has it, and it is adopted; the named shell is known
not to have begun it, and it waits again; or it may have begun, and the attempt is lost.
"""

import signal
import time
from collections.abc import Iterable

from lwj import wire
from lwj.job import outcome, states
from lwj.messages.launch import Abort, Ended, Holding, Revoked, SetWalltime, ShellId, Signal
from lwj.messages.packing import Message
from lwj_broker.job.job import Job
from lwj_broker.job.manager import JobManager
from lwj_broker.job.running.control import Control
from lwj_broker.job.running.dispatch import Dispatcher
from lwj_broker.job.table import IS_OPEN
from lwj_broker.launch.launcher import Launcher
from lwj_broker.storage.store import Store

_SCHEMA = "CREATE TABLE IF NOT EXISTS shells (rank INTEGER PRIMARY KEY, id BLOB NOT NULL)"
_UNTOUCHED = f"{IS_OPEN} AND state = {states.NUMBERS[states.SUBMITTED]} AND own IS NULL"


class Recovery:
    def __init__(
        self, manager: JobManager, dispatcher: Dispatcher, control: Control, launcher: Launcher, store: Store
    ) -> None:
        store.declare(_SCHEMA)
        self._manager = manager
        self._granted = manager.table.granted
        self._dispatcher = dispatcher
        self._control = control
        self._launcher = launcher
        self._store = store
        self.former_shells = tuple(
            ShellId._make(wire.unpack(packed)) for (packed,) in store.read("SELECT id FROM shells")
        )
        self._shells: dict[int, ShellId] = {}
        self._unheard: set[int] = set()
        launcher.listen(Holding, self._hear)

    def resume(self, ranks: Iterable[int]) -> None:
        """Call this once, when every rank has joined and before any report or request is heard."""
        self._unheard = set(ranks)
        self._dispatcher.awaits_shells = True
        table = self._manager.table
        for job in list(table.select(f"WHERE {IS_OPEN} AND own IS NOT NULL ORDER BY id")):
            if job.is_granted:
                self._granted[job.id] = job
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
        """The rank's shell has reported, or the rank is lost. Granting begins when that is true of all."""
        if self._unheard == {rank}:
            self._store.write("DELETE FROM shells")
            self._record(self._shells.values())
            self._dispatcher.awaits_shells = False
        self._unheard.discard(rank)

    def _hear(self, holding: Holding) -> None:
        rank, shell = holding.rank, ShellId._make(holding.shell)
        is_replacement = rank in self._shells
        self._shells[rank] = shell
        if is_replacement and not self._unheard:
            self._record([shell])
        if is_replacement and 0 not in self._unheard:
            jobs = [job for job in self._granted.values() if rank in job.ranks]
            reports = [report for job in jobs for report in self._after_its_shell(job, holding)]
        else:
            reports = [] if rank else self._inherit(holding)
        self._launcher.answer_for_shell(rank, reports)
        self.stop_awaiting(rank)

    def _record(self, shells: Iterable[ShellId]) -> None:
        rows = [(shell.rank, wire.pack(shell)) for shell in shells]
        self._store.write_many("REPLACE INTO shells VALUES (?, ?)", rows)

    def _after_its_shell(self, job: Job, holding: Holding) -> list[Message]:
        """What the shell that died under this broker would have had to say of a job."""
        if len(job.seats) == 1 and _is_known_unbegun(job, holding.rank, holding):
            return [Revoked(job.id, job.attempt)]
        # The new shell's journal will not have it, should this broker die before the job has ended.
        job.own.setdefault("starting-time", time.time())
        self._manager.table.save(job)
        ended = _lost(job, _shell_died(self._shells[holding.rank]), holding.rank)
        return [ended] if len(job.seats) == 1 else [Abort(job.id, job.attempt), ended]

    def _inherit(self, holding: Holding) -> list[Message]:
        """Deal with what an earlier broker granted. Only rank 0's shell can have outlived it."""
        held = set(holding.grants)
        former = {shell.rank: shell for shell in self.former_shells}
        survived = former.get(0) == self._shells[0]
        for chain in holding.chains:
            self._adopt(chain)
        reports: list[Message] = []
        for job in list(self._granted.values()):
            gone = [rank for rank in job.ranks if rank or not survived]
            if (job.id, job.attempt) in held:
                if gone:
                    self._launcher.fail_inherited(self._lost_earlier(job, gone[0], former, holding))
            elif all(_is_known_unbegun(job, rank, holding) for rank in gone) and not _has_begun(job):
                reports.append(Revoked(job.id, job.attempt))
            else:
                reports.append(self._lost_earlier(job, (gone or job.ranks)[0], former, holding))
        return reports

    def _adopt(self, chain: Iterable[int]) -> None:
        """Book a job that runs, and give again the orders that may have died with the earlier broker."""
        before = None
        for job_id in chain:
            job = self._granted.get(job_id)
            if job is None:  # The store was replaced, and this job's resources are not booked.
                self._launcher.order([0], Signal(job_id, signal.SIGKILL))
                continue
            self._dispatcher.adopt(job, after=before)
            before = job_id
            if "walltime" in job.own:
                self._launcher.order([0], SetWalltime(job.id, job.own["walltime"]))
            if "stopping" in job.own:
                self._control.stop(job)

    def _lost_earlier(self, job: Job, rank: int, former: dict[int, ShellId], holding: Holding) -> Ended:
        shell, here = former.get(rank), self._shells[0]
        if shell and rank in holding.cleared:
            reason = f"rank {rank} ended with the broker of rank 0" if rank else _shell_died(shell)
            return _lost(job, reason, rank)
        doubt = "was running" if job.state in (states.RUNNING, states.COMPLETING) else "may have started"
        if shell and shell.host == here.host and shell.boot != here.boot:
            return _lost(job, f"it {doubt} when {shell.host} went down", rank)
        return _lost(job, f"it {doubt} when the instance was lost on {shell.host if shell else 'its host'}")


def _has_begun(job: Job) -> bool:
    return "starting-time" in job.own


def _is_known_unbegun(job: Job, rank: int, holding: Holding) -> bool:
    begun = holding.cleared.get(rank)
    return begun is not None and (job.id, job.attempt) not in begun and not _has_begun(job)


def _shell_died(shell: ShellId) -> str:
    return f"the job shell of rank {shell.rank} on {shell.host} died"


def _lost(job: Job, reason: str, cleared_rank: int | None = None) -> Ended:
    """With an error in a rank's name, a retry need not wait for the tasks there to be dead: they are."""
    now = time.time()
    errors = () if cleared_rank is None else (outcome.error_line(cleared_rank, reason),)
    return Ended(job.id, job.attempt, {}, now, now, failed=True, reason=reason, errors=errors)

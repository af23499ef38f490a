"""A worker's life, as rank 0 sees it. It does no I/O.

    absent <-> present -> leaving -> gone

A worker is *absent* from the loss of its link, or this broker's start, until its shell has said what it
holds. The scheduler does not have its node meanwhile. Its jobs stay active, for it may still run them.
"""

import itertools
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import trio

from lwj.errors import printable
from lwj.host.processes import boot_id, is_alive
from lwj.messages.launch import Hello
from lwj.resource.inventory import Inventory
from lwj.units import format_duration
from lwj.workers import OUT_OF_TIME, may_run_again
from lwj_broker.core.config import Config
from lwj_broker.core.log import Log
from lwj_broker.core.rounds import Rounds
from lwj_broker.job.feed import Changes
from lwj_broker.job.model import Job, StopCause
from lwj_broker.launch.launcher import Launcher, hears
from lwj_broker.overlay.routing import Overlay, receives
from lwj_broker.resource.service import ResourceService
from lwj_broker.sched.scheduler import Scheduler
from lwj_broker.workers import channels
from lwj_broker.workers.capacity import Capacity
from lwj_broker.workers.invitations import Invitations, Invited
from lwj_broker.workers.port import Port
from lwj_broker.workers.recovery import WorkerRecovery
from lwj_broker.workers.roster import Roster, Worker, departure

IDLE = "it was idle"

_TICK_SECONDS = 0.5
_REDIAL_SECONDS = 15
_LEAVING, _STRAYS = "leaving", "strays"  # Why a worker's node is blocked.


def link_silence(config: Config) -> float:
    return min(config.silence, config.worker_timeout)


class WorkerPool:
    on_change: Sequence[Callable[[Worker], object]] = ()  # It has joined, dropped out of reach, or left.
    on_absence: Sequence[Callable[[int, str], object]] = ()  # As `Membership.on_loss`.
    hang_up: Callable[[int], object]

    def __init__(
        self,
        config: Config,
        roster: Roster,
        invitations: Invitations,
        port: Port,
        capacity: Capacity,
        recovery: WorkerRecovery,
        scheduler: Scheduler,
        resources: ResourceService,
        overlay: Overlay,
        launcher: Launcher,
        rounds: Rounds,
        log: Log,
    ) -> None:
        self.roster = roster
        self.invitations = invitations
        self.port = port
        self._capacity = capacity
        self._recovery = recovery
        self._scheduler = scheduler
        self._resources = resources
        self._overlay = overlay
        self._launcher = launcher
        self._rounds = rounds
        self._log = log
        self._silence = link_silence(config)
        self._timeout = config.worker_timeout
        self._grace: float = config.settings["jobs.kill-grace"]
        # A worker counts the silence in tenths, and then its shell the timeout. Either may count one more.
        self._surely_killed_after = 1.1 * (self._silence + self._timeout) + self._grace + 1
        self._is_ticking = False
        self._port_kept_until = -math.inf
        # Until the tree's shells have said what they hold, a job that spans them cannot be given up.
        self._has_resumed = False
        self._written_off: list[tuple[Worker, str]] = []
        self._unheard = set(roster.workers)  # By this broker.
        self.absent: dict[int, str] = {}  # By rank, as a job's reason.
        for worker in roster.workers.values():
            self._mark_absent(worker)

    # Who may come.

    @property
    def is_in_use(self) -> bool:
        return bool(self.roster.workers or self.invitations or any(self._capacity.sources()))

    def invite(self, tag: str, source: str | None) -> str:
        """Returns the invitation's text, which holds from this round's commit. Raises `LwjError`."""
        self.port.open()
        text = self.port.invitation(self.invitations.add(Invited(tag, source))).text()
        self.reconsider()
        return text

    def revoke(self, tag: str) -> None:
        """Workers that have joined already can still come back, by their own secrets."""
        self.invitations.revoke(tag)
        self.reconsider()

    def resume(self) -> None:
        """Call this once the jobs of an earlier broker have been taken up."""
        self._has_resumed = True
        while self._written_off:
            self.write_off(*self._written_off.pop(0))
        if self._needs_port():
            self.port.reopen()
        self.reconsider()

    def reconsider(self) -> None:
        """The invitations, the workers or the sources have changed."""
        self._capacity.reconsider()
        if not self._needs_port():
            self.port.close()
        self._rounds.wake()
        self._tick_later()

    def free_name(self, inventory: Inventory, boot: str) -> str:
        """A worker takes the place, and so the drains, of a namesake that cannot come back or has no jobs."""
        numbered = (f"{inventory.name}-{number}" for number in itertools.count(2))
        holders = {worker.name: worker for worker in self.roster.workers.values()}
        for name in itertools.chain([inventory.name], numbered):
            if not (holder := holders.get(name)):
                break
            if not holder.is_connected and holder.inventory.host == inventory.host and holder.boot != boot:
                self.write_off(holder, "its host was rebooted")
                break
            if self._absent_for(holder) > self._silence and not self._recovery.jobs_by_rank()[holder.rank]:
                self.write_off(holder, "another took its name")
                break
        return name

    def is_drained(self, worker: Worker) -> bool:
        return bool(self._resources.drains.of(worker.inventory))

    def out_of_reach_with_jobs(self) -> list[Worker]:
        jobs = self._recovery.jobs_by_rank()
        return [
            worker for rank, worker in self.roster.workers.items() if jobs[rank] and not worker.is_connected
        ]

    # The link.

    def link_up(self, worker: Worker) -> None:
        """The handshake has brought the worker's facts up to date."""
        worker.is_connected, worker.has_said_it_leaves = True, False
        self._mark_absent(worker)
        self.roster.save(worker)
        self._tick_later()

    @hears(Hello)
    def _meet_shell(self, hello: Hello) -> None:
        if not (worker := self.roster.workers.get(hello.rank)):
            return
        self._unheard.discard(worker.rank)
        if self.absent.pop(worker.rank, None):
            worker.absent_since, worker.busy_time = None, trio.current_time()
            lifetime = worker.end_time - time.time() if worker.end_time else math.inf
            self._resources.join(worker.inventory._replace(lifetime=lifetime))
            self._log.info(f"{worker.inventory.label} has joined, as rank {worker.rank}")
        self._recovery.square(worker, hello, self._unheard)
        worker.shell = list(hello.shell)
        self.roster.save(worker)
        self.note_strays(worker.rank)
        if worker.cause:
            self.dismiss(worker, worker.cause, force=worker.is_evicted)
        self._changed(worker)

    def note_strays(self, rank: int) -> None:
        """Jobs that were given up still have their cores and GPUs there, until they have died."""
        if rank in self._recovery.strays:
            self._scheduler.block(rank, None, _STRAYS, "it is killing the jobs that were given up")
        else:
            self._scheduler.unblock(rank, None, _STRAYS)

    def link_down(self, worker: Worker, cause: str) -> None:
        was_connected, worker.is_connected = worker.is_connected, False
        if not was_connected or worker.rank not in self.roster.workers:
            return
        if worker.has_said_it_leaves:
            self._remove(worker, cause, tasks_may_live=True)
            return
        worker.link_fault = cause
        self._log.error(f"{worker.inventory.label} is out of reach: {cause}")
        self._mark_absent(worker)
        self._take_away(worker, self.absent[worker.rank])
        self._changed(worker)

    def let_go(self) -> None:
        """This broker is ending, but its workers are to keep their jobs for the next."""
        for worker in list(self.roster.workers.values()):
            self.hang_up(worker.rank)
            self.link_down(worker, "this broker is ending")

    # Leaving.

    def dismiss(self, worker: Worker, cause: str, *, force: bool) -> None:
        """Give it no more jobs. It leaves once those that it has are over, or if forced, at once."""
        if worker.rank not in self.roster.workers:
            return
        worker.cause, worker.is_evicted = worker.cause or cause, worker.is_evicted or force
        self.roster.save(worker)
        self._scheduler.block(worker.rank, None, _LEAVING, f"it is leaving, for {worker.cause}")
        jobs = self._recovery.jobs_by_rank()[worker.rank]
        if worker.rank in self.absent:
            self._look_at_absent(worker, jobs)
        elif worker.is_evicted or not self._has_work(worker, jobs):
            self._overlay.send([worker.rank], channels.DISMISS, worker.cause)
        self.reconsider()

    def undo_dismissal(self, worker: Worker) -> None:
        """This works only while it has jobs, for otherwise it has been told to go."""
        if not worker.is_evicted and self._has_work(worker, self._recovery.jobs_by_rank()[worker.rank]):
            worker.cause = None
            self.roster.save(worker)
            self._scheduler.unblock(worker.rank, None, _LEAVING)
            self.reconsider()

    def write_off(self, worker: Worker, cause: str) -> None:
        """Its processes are known to be dead."""
        if not self._has_resumed:
            self._written_off.append((worker, cause))
        elif worker.rank in self.roster.workers:
            self._remove(worker, cause, tasks_may_live=False)

    @receives(channels.LEAVING)
    def _hear_leaving(self, rank: int, cause: str) -> None:
        if worker := self.roster.workers.get(rank):
            worker.cause = worker.cause or printable(cause)
            worker.is_evicted = worker.has_said_it_leaves = True
            self.roster.save(worker)
            self._scheduler.block(rank, None, _LEAVING, f"it is leaving, for {worker.cause}")

    @receives(channels.LEFT)
    def _hear_left(self, rank: int, cause: str) -> None:
        """Its shell has left no process, and all of its reports have come."""
        if worker := self.roster.workers.get(rank):
            worker.cause = worker.cause or printable(cause)
            if rank not in self.absent:  # Otherwise its reports were kept back.
                for job in self._recovery.jobs_by_rank()[rank]:
                    self._recovery.give_back_or_lose(
                        job, worker, f"{worker.inventory.label} left: {worker.cause}"
                    )
            self._remove(worker, worker.cause, tasks_may_live=False)

    def _remove(self, worker: Worker, cause: str, *, tasks_may_live: bool) -> None:
        worker.cause, worker.is_connected = worker.cause or cause, False
        reason = departure(worker.inventory, worker.cause)
        self._log.info(reason)
        self.hang_up(worker.rank)
        self.roster.remove(worker)
        if self.absent.pop(worker.rank, None) and worker.has_dialled:
            self._keep_port_for_a_while()
        self._unheard.discard(worker.rank)
        self._take_away(worker, reason)
        for job in self._recovery.jobs_by_rank()[worker.rank]:
            self._recovery.lose(job, worker, reason, tasks_may_live=tasks_may_live)
        self._launcher.lose(worker.rank, reason)  # A step may yet be started in a job that spans others.
        self._changed(worker)

    def _take_away(self, worker: Worker, reason: str) -> None:
        self._recovery.forget_strays(worker.rank)
        for action in (self._resources.lose, *self.on_absence):
            action(worker.rank, reason)

    # The passing of time.

    def hear(self, changes: Changes) -> None:
        if changes.ended_attempts:
            now, workers = trio.current_time(), self.roster.workers
            for rank in {node.rank for _, attempt in changes.ended_attempts for node in attempt.allocation}:
                if worker := workers.get(rank):
                    worker.busy_time = now
                    if not worker.has_run_jobs:
                        worker.has_run_jobs = True
                        self.roster.save(worker)

    def _tick_later(self) -> None:
        if not self._is_ticking and (self.roster.workers or not self._capacity.is_up_to_date):
            self._is_ticking = True
            self._rounds.call_later(_TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        self._is_ticking = False
        self._tick_later()
        if not self._capacity.is_up_to_date:
            self._capacity.reconsider()
        now, jobs = trio.current_time(), cache(self._recovery.jobs_by_rank)
        for worker in list(self.roster.workers.values()):
            if worker.absent_since is not None:
                self._look_at_absent(worker, [job for job in jobs()[worker.rank] if job.is_active])
            elif worker.cause:
                if not (worker.is_evicted or self._has_work(worker, jobs()[worker.rank])):
                    self.dismiss(worker, worker.cause, force=True)
            elif worker.idle_timeout and now - worker.busy_time >= worker.idle_timeout:
                self._dismiss_if_idle(worker, jobs())

    def _dismiss_if_idle(self, worker: Worker, jobs: Mapping[int, list[Job]]) -> None:
        """The workers of one allocation leave together, since one that left alone would free nothing."""
        together, now = self.roster.of(worker.tag) if worker.source else [worker], trio.current_time()
        has_work = any(self._has_work(each, jobs[each.rank]) for each in together)
        is_wanted = has_work or self._scheduler.is_needed_with_others(worker.rank)
        worker.busy_time = now if is_wanted else max(each.busy_time for each in together)
        if worker.idle_timeout and now - worker.busy_time >= worker.idle_timeout:
            for each in together:
                self.dismiss(each, IDLE, force=True)

    def _has_work(self, worker: Worker, jobs: list[Job]) -> bool:
        """A job that waits for its GPU locks is not active yet, but nothing calls it off."""
        node = self._scheduler.nodes.get(worker.rank)
        return bool(jobs or (node and node.usage_by_job))

    def _look_at_absent(self, worker: Worker, jobs: list[Job]) -> None:
        """Give up on the jobs that it is known to have killed, and on those that the user has."""
        if not self._has_resumed or worker.rank not in self.roster.workers:
            return
        if worker.has_said_it_leaves and not worker.is_connected:  # It said so to an earlier broker.
            self._remove(worker, "it has left", tasks_may_live=True)
            return
        absent_for, label = self._absent_for(worker), worker.inventory.label
        if worker.end_time and time.time() > worker.end_time + self._grace + self._silence:
            self.write_off(worker, OUT_OF_TIME)
            return
        # A broker that is connected keeps its shell from counting, though that has yet to speak.
        is_overdue = absent_for > self._surely_killed_after and not worker.is_connected
        is_hopeless = worker.is_evicted or (is_overdue and bool(jobs) and _is_known_dead(worker))
        kept = 0
        for job in jobs:
            is_cancelled = job.attempt.stop is StopCause.CANCEL and absent_for > self._silence
            is_killed_there = may_run_again(job.spec.fields, job.attempt.number)
            if is_killed_there and is_overdue:
                reason = f"{label} was out of reach for over {format_duration(self._timeout)}"
                self._recovery.lose(job, worker, reason, tasks_may_live=False)
            elif is_cancelled or (is_hopeless and not is_killed_there):
                reason = f"{label} is out of reach, and {worker.cause or 'its processes are gone'}"
                self._recovery.abandon(job, worker, reason)
            else:
                kept += 1
        if worker.cause and not kept and not worker.is_connected:
            self._remove(worker, worker.cause, tasks_may_live=True)

    def _absent_for(self, worker: Worker) -> float:
        return 0 if worker.absent_since is None else trio.current_time() - worker.absent_since

    def _mark_absent(self, worker: Worker) -> None:
        """Each frame that it may have heard restarts its own count, so each link restarts this one."""
        worker.absent_since = trio.current_time()
        self.absent.setdefault(worker.rank, f"{worker.inventory.label} is out of reach")

    def _keep_port_for_a_while(self) -> None:
        """A worker that was removed while it was absent learns so only by dialling."""
        self._port_kept_until = trio.current_time() + _REDIAL_SECONDS
        self._rounds.call_later(_REDIAL_SECONDS, self.reconsider)

    def _needs_port(self) -> bool:
        may_dial = any(worker.has_dialled for worker in self.roster.workers.values())
        return bool(self.invitations) or may_dial or trio.current_time() < self._port_kept_until

    def _changed(self, worker: Worker) -> None:
        self.reconsider()
        self._rounds.call_each(self.on_change, worker)


def _is_known_dead(worker: Worker) -> bool:
    """This can be seen only of one that ran on this host."""
    shell = worker.shell_id
    if shell is None or shell.host != os.uname().nodename:
        return False
    is_in_sight = shell.namespace == os.readlink("/proc/self/ns/pid")
    return shell.boot != boot_id() or (is_in_sight and not is_alive(shell.pid))

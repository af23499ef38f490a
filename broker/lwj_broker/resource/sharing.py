"""Keep the scheduler off real GPUs that others use, and lock the rest before a job gets them. Pure.

A job that the scheduler has placed on real GPUs is parked. Each of its ranks probes its GPUs, then
that rank's shell locks them; if anything is in the way, the GPUs are blocked and the job is placed
anew. While jobs wait or may have to be preempted, the probes repeat. Otherwise a rank is only told when the
load has changed, and the blocks are forgotten.
"""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from lwj.messages.launch import Claim, Claimed, Hello, NodeAllocation, Unclaim
from lwj.resource.inventory import Inventory
from lwj.units import format_time
from lwj_broker.core.rounds import Rounds, Timer
from lwj_broker.launch.launcher import Launcher, hears
from lwj_broker.overlay.routing import Overlay, receives
from lwj_broker.resource.box.notices import Holding
from lwj_broker.resource.drains import Drains
from lwj_broker.resource.loads import Loads
from lwj_broker.resource.questions import (
    ANSWERS,
    HELD,
    LOST,
    QUESTIONS,
    Gauge,
    Load,
    Outlook,
    Question,
    Unavailable,
)
from lwj_broker.sched.scheduler import Scheduler

PROBE_SECONDS = 0.5
_YIELD_SECONDS = 2  # How often to look whether preemptible jobs must make way, while none of its own waits.
_USAGE_SECONDS = 60  # How often the others hear how much a steady load has used.
_NO_JOB = 0  # In whose name vacated GPUs are locked.


@dataclass(eq=False)
class _Claim:
    job: int
    serial: int
    gpus: dict[int, set[int]]  # By rank.
    unlocked: set[int]  # The ranks whose shells have yet to answer.
    is_whole: bool


@dataclass
class _Watch:
    """What is known about one rank's GPUs."""

    inventory: Inventory
    unavailable_gpus: dict[int, Unavailable] = field(default_factory=dict)
    gauges: Sequence[Gauge] = ()  # By GPU.
    question: Question = field(default_factory=Question)  # The latest.
    load: Load = field(default_factory=lambda: Load((), 0, 0))  # The latest that was sent.
    load_time: float = 0
    outlook: Outlook = field(default_factory=Outlook)
    lock_as: tuple[str, int] | None = None  # The lock folder there, and the holder.
    vacated: frozenset[int] = frozenset()  # Locked for jobs that have preempted others.
    is_asking: bool = False
    had_turn: bool = False
    turn_was_open: bool = False
    asked_in: int = 0  # The scheduler's revision at the latest question.
    passed_in: int | None = None  # And at the one that led to a turn which it let pass.
    unasked: list[_Claim] = field(default_factory=list)
    asked: list[_Claim] = field(default_factory=list)
    on_next_answer: list[Callable[[], object]] = field(default_factory=list)
    on_this_answer: list[Callable[[], object]] = field(default_factory=list)
    timer: Timer | None = None

    @property
    def is_posted(self) -> bool:
        """Whether the other instances there see a notice of this one."""
        return bool(self.load.holdings or self.load.waiting)


class Sharing:
    def __init__(
        self,
        scheduler: Scheduler,
        drains: Drains,
        loads: Loads,
        launcher: Launcher,
        overlay: Overlay,
        rounds: Rounds,
    ) -> None:
        self.loads = loads
        self._scheduler = scheduler
        self._drains = drains
        self._launcher = launcher
        self._overlay = overlay
        self._rounds = rounds
        self.watches: dict[int, _Watch] = {}
        self._due: set[int] = set()
        self._claims: dict[int, _Claim] = {}
        self._confirmed: list[_Claim] = []
        self._serials = itertools.count()

    def add(self, inventory: Inventory) -> None:
        if inventory.has_real_gpus:
            self.watches[inventory.rank] = _Watch(inventory)

    def remove(self, rank: int) -> None:
        watch = self.watches.pop(rank, None)
        self._give_up_claims(rank)
        if watch:
            _call_all([*watch.on_this_answer, *watch.on_next_answer])

    def refresh(self, rank: int, then: Callable[[], object]) -> None:
        """Probe a rank now, and call `then` once the scheduler has the result."""
        self.watches[rank].on_next_answer.append(then)
        self._due.add(rank)
        self._rounds.wake()

    def claim(self, job: int, placement: Sequence[NodeAllocation]) -> bool:
        gpus = {node.rank: set(node.all_gpus()) for node in placement if node.rank in self.watches}
        if not gpus:
            return True
        claim = self._claims[job] = _Claim(job, next(self._serials), gpus, set(gpus), not placement[0].shares)
        for rank in gpus:
            self.watches[rank].unasked.append(claim)
        self._due.update(gpus)
        return False

    def after_dispatch(self) -> None:
        while self._confirmed:
            claim = self._confirmed.pop()
            if self._is_live(claim) and not self._scheduler.awaits_locks(claim.job):
                del self._claims[claim.job]
            elif self._is_live(claim):  # Nothing may start for now.
                self._give_up(claim)
        for rank, watch in self.watches.items():
            if watch.lock_as and (vacated := self._scheduler.vacated_gpus(rank)) != watch.vacated:
                self._keep(watch, vacated)
            if self._cannot_wait(watch):
                self._due.add(rank)
        for rank in list(self._due):
            if rank not in self.watches:
                self._due.remove(rank)
            elif not self.watches[rank].is_asking:
                self._due.remove(rank)
                self._probe(rank, self.watches[rank])

    def _cannot_wait(self, watch: _Watch) -> bool:
        """Whether a job's end calls for a probe before the next regular one."""
        node = self._scheduler.nodes[watch.inventory.rank]
        # It was only a forecast that such a GPU would be due to another instance.
        forecast = watch.unavailable_gpus.keys() & watch.question.allocated
        return self._has_become_idle(watch) or any(map(node.free.is_idle, forecast - watch.vacated))

    def _has_become_idle(self, watch: _Watch) -> bool:
        """The instance may be about to end then, with its notice posted and its last usage not logged."""
        node = self._scheduler.nodes[watch.inventory.rank]
        if not watch.is_posted or node.usage_by_job or self._scheduler.expects_start:
            return False
        return bool(watch.load.holdings) or not self._scheduler.demand.gpu_jobs

    def _keep(self, watch: _Watch, vacated: frozenset[int]) -> None:
        """Unlocked, these would go to another user, and the job that needed them would preempt more."""
        watch.vacated = vacated
        if vacated:
            self._lock(watch, _NO_JOB, 0, vacated)
        else:
            self._launcher.order([watch.inventory.rank], Unclaim(_NO_JOB))

    def _probe(self, rank: int, watch: _Watch) -> None:
        watch.asked, watch.unasked = list(filter(self._is_live, watch.unasked)), []
        watch.on_this_answer, watch.on_next_answer = watch.on_next_answer, []
        if watch.turn_was_open and not watch.asked:
            watch.had_turn, watch.passed_in = True, watch.asked_in
        question = self._question(rank, watch)
        has_ticket = watch.question.needed or watch.question.claims
        must_ask = question.needed or question.claims or has_ticket or watch.on_this_answer
        load = self._load(rank, watch, question)
        if must_ask or self._is_in_the_way(watch) or (load and self._is_news(watch, load)):
            if load:
                load = load._replace(**self.loads.take_usage(rank)._asdict())
                watch.load, watch.load_time = load, time.monotonic()
            watch.question, watch.is_asking, watch.had_turn = question, True, False
            watch.asked_in = self._scheduler.revision
            self._overlay.send([rank], QUESTIONS, *question._replace(load=load))
            return
        if watch.unavailable_gpus:
            self._set_unavailable_gpus(rank, watch, {})
        # A job may come that the allocated GPUs keep from being placed, so that it claims nothing.
        if question.allocated or watch.is_posted:
            self._probe_later(rank, watch)
        else:  # Nobody would see it come free, and a share that is not placed claims nothing.
            self._scheduler.note_used_memory(rank, {})

    def _question(self, rank: int, watch: _Watch) -> Question:
        node = self._scheduler.nodes[rank]
        starting = {claim.job for claim in watch.asked}
        held = (usage.gpu_shares for job, usage in node.usage_by_job.items() if job not in starting)
        allocated = sorted({gpu for shares in held for gpu, _ in shares} | watch.vacated)
        needed, suitable = self._scheduler.demand.wanted_gpus(rank) or (0, frozenset())
        usable = [gpu for gpu in suitable if not self._drains.reason(rank, gpu)]
        claims = [sorted(claim.gpus[rank]) for claim in watch.asked]
        return Question(
            allocated, needed, usable, watch.had_turn, claims, is_listing=bool(watch.on_this_answer)
        )

    def _load(self, rank: int, watch: _Watch, question: Question) -> Load | None:
        """A sweep's many claims do without, but the others' view of it is never older than a probe."""
        is_busy = watch.is_posted and (question.allocated or question.needed or question.claims)
        is_urgent = question.is_listing or self._has_become_idle(watch)
        if is_busy and not is_urgent and time.monotonic() - watch.load_time < PROBE_SECONDS:
            return None
        return self.loads.of(rank, wants_more=bool(question.claims) or not self._would_pass(watch))

    def _would_pass(self, watch: _Watch) -> bool:
        """A job that lets its turn pass lacks something else, and must not keep or take GPUs from the others.

        If that may be its turn on another rank, it has to go on asking.
        """
        return watch.turn_was_open or (watch.passed_in == self._scheduler.revision and len(self.watches) == 1)

    def _is_news(self, watch: _Watch, load: Load) -> bool:
        holdings = list(map(Holding._make, load.holdings))
        if holdings != list(watch.load.holdings) or load.waiting != watch.load.waiting:
            return True
        may_have_to_yield = any((it.preemptible_at or math.inf) <= time.time() for it in holdings)
        seconds = _YIELD_SECONDS if may_have_to_yield else _USAGE_SECONDS
        return bool(holdings) and time.monotonic() - watch.load_time > seconds

    def place_in_line(self, job_id: int) -> str | None:
        """For a job that waits for real GPUs."""
        outlooks = [watch.outlook for watch in self.watches.values() if watch.outlook.place]
        ahead = self._scheduler.demand.gpu_jobs_ahead(job_id) if outlooks else None
        if ahead is None:
            return None
        place = f"number {ahead + min(outlook.place for outlook in outlooks)} in line"
        starts = [outlook.start for outlook in outlooks if outlook.start and not ahead]
        return f"{place}, expected to start by {format_time(min(starts))}" if starts else place

    @receives(ANSWERS)
    def _answered(
        self,
        rank: int,
        found: Iterable[Sequence[Any]],
        folder: str,
        holder: int,
        gauges: Iterable[Sequence[Any]],
        outlook: Sequence[Any] | None = None,
    ) -> None:
        watch = self.watches.get(rank)
        if watch is None:
            return
        watch.lock_as, watch.gauges = (folder, holder), list(map(Gauge._make, gauges))
        if outlook:
            watch.outlook = Outlook(*outlook)
            for gpu, user in watch.outlook.to_vacate:
                self.loads.vacate(rank, gpu, user)
        unavailable_gpus = {
            it.gpu: it
            for it in map(Unavailable._make, found)
            if it.cause != HELD or it.gpu not in watch.vacated
        }
        for gpu, cause, reason in unavailable_gpus.values():
            if cause == LOST and not self._drains.reason(rank, gpu):
                self._drains.add(rank, gpu, reason)
        self._set_unavailable_gpus(rank, watch, unavailable_gpus)
        usable = ((gpu, gauge) for gpu, gauge in enumerate(watch.gauges) if gpu not in unavailable_gpus)
        self._scheduler.note_used_memory(rank, {gpu: it.used_memory for gpu, it in usable if it.used_memory})
        free = set(watch.question.suitable).difference(unavailable_gpus, watch.question.allocated)
        watch.turn_was_open = not watch.asked and 0 < watch.question.needed <= len(free)
        watch.is_asking = False
        for claim in filter(self._is_live, watch.asked):
            if claim.gpus[rank].isdisjoint(unavailable_gpus) and self._has_room(claim, rank):
                self._lock(watch, claim.job, claim.serial, claim.gpus[rank])
            else:
                self._give_up(claim)
                self._due.add(rank)
        _call_all(watch.on_this_answer)
        if not self._is_in_the_way(watch):
            self._set_unavailable_gpus(rank, watch, {})
        self._probe_later(rank, watch)

    def _lock(self, watch: _Watch, job: int, serial: int, gpus: Iterable[int]) -> None:
        assert watch.lock_as
        uuids = tuple(str(watch.inventory.gpus[gpu].uuid) for gpu in sorted(gpus))
        self._launcher.order([watch.inventory.rank], Claim(job, serial, *watch.lock_as, uuids))

    def _has_room(self, claim: _Claim, rank: int) -> bool:
        """A share may have been placed before it was known how much of its GPU is in use."""
        free = self._scheduler.nodes[rank].free
        return claim.is_whole or all(free.gpus[gpu] >= free.overused.get(gpu, 0) for gpu in claim.gpus[rank])

    @hears(Hello)
    def _meet_shell(self, hello: Hello) -> None:
        self._give_up_claims(hello.rank)

    @hears(Claimed)
    def _claimed(self, report: Claimed) -> None:
        claim = self._claims.get(report.job)
        if claim is None or claim.serial != report.serial:
            return
        claim.unlocked.discard(report.rank)
        if report.failure:
            watch = self.watches[report.rank]
            taken = {gpu: Unavailable(gpu, HELD, report.failure) for gpu in claim.gpus[report.rank]}
            self._set_unavailable_gpus(report.rank, watch, watch.unavailable_gpus | taken)
            self._give_up(claim)
            self._probe_later(report.rank, watch)
        elif not claim.unlocked:
            self._scheduler.confirm(claim.job)
            self._confirmed.append(claim)
            for rank in claim.gpus:
                self.watches[rank].had_turn = True
            self._rounds.wake()

    def _set_unavailable_gpus(
        self, rank: int, watch: _Watch, unavailable_gpus: dict[int, Unavailable]
    ) -> None:
        for gpu, old in watch.unavailable_gpus.items():
            if unavailable_gpus.get(gpu) != old:
                self._scheduler.unblock(rank, gpu, old.cause)
        for gpu, new in unavailable_gpus.items():
            if watch.unavailable_gpus.get(gpu) != new and new.cause != LOST:
                self._scheduler.block(rank, gpu, new.cause, new.reason, passing=new.cause == HELD)
        watch.unavailable_gpus = unavailable_gpus

    def _probe_later(self, rank: int, watch: _Watch) -> None:
        if watch.timer:
            watch.timer.cancel()
        watch.timer = self._rounds.call_later(PROBE_SECONDS, lambda: self._due.add(rank))

    def _is_in_the_way(self, watch: _Watch) -> bool:
        may_clear = any(unavailable.cause != LOST for unavailable in watch.unavailable_gpus.values())
        return may_clear and self._scheduler.demand.gpu_jobs > 0

    def is_unsettled(self) -> bool:
        watches = self.watches.values()
        return bool(self._claims) or any(watch.is_asking or self._is_in_the_way(watch) for watch in watches)

    def _is_live(self, claim: _Claim) -> bool:
        return self._claims.get(claim.job) is claim

    def _give_up_claims(self, rank: int) -> None:
        """The shell that was asked for the locks there has gone."""
        for claim in list(self._claims.values()):
            if rank in claim.gpus:
                self._give_up(claim)

    def _give_up(self, claim: _Claim) -> None:
        self.unclaim(claim.job)
        self._scheduler.refuse(claim.job)

    def unclaim(self, job: int) -> None:
        self._launcher.order(self._claims.pop(job).gpus, Unclaim(job))


def _call_all(actions: Iterable[Callable[[], object]]) -> None:
    for action in actions:
        action()

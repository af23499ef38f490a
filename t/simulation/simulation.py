"""One seed's run: an instance, a workload and some faults, one random step after another."""

import math
import random
import tempfile
import traceback
from contextlib import contextmanager, suppress
from unittest import mock

import trio
import trio.testing

from lwj.resource.inventory import Gpu, Inventory

from . import brokers
from .engine import Engine
from .invariants import Invariants
from .shell import GRACE, FakeNode
from .user import User
from .worker import FakeWorker
from .world import World

_MOST_STEPS = 5000
_MOST_FAULTS = 3
_MOST_FAULTS_OF_WORKERS = 5
_LONGEST_OUTAGE = 60
# How many ranks the tree has, and how many workers join it.
_SHAPES = (1, 0), (1, 0), (2, 0), (2, 0), (3, 0), (1, 1), (1, 2), (1, 2), (2, 1), (2, 2)


class SimulationError(Exception):
    """Its text has the seed, the steps and what went wrong."""


@contextmanager
def simulator():
    """Yields a function that runs one seed, and returns its `World` or raises `SimulationError`."""
    world, scheduling = None, random.Random()

    def simulate(seed, kind=Simulation):
        nonlocal world
        world = World(seed)
        scheduling.seed(seed)
        # Syncing a disk would take most of the time, and a crash here loses no page.
        with tempfile.TemporaryDirectory(prefix="lwj-simulation.", dir="/dev/shm") as state_dir:
            try:
                trio.run(kind(world, state_dir).run, clock=world)
            except Exception as error:
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                cause = "".join(traceback.format_exception(error))
                again = f"seed {seed} fails; run it again with: make simulate SEED={seed} SEEDS=1"
                raise SimulationError("\n".join([*world.steps(), "", cause, again])) from None
        return world

    with (
        brokers.stand_ins(),
        mock.patch.multiple("time", time=lambda: world.now, monotonic=lambda: world.now),
        # Trio shuffles the tasks that are ready. These are its hooks for making that repeatable.
        mock.patch.multiple("trio._core._run", _ALLOW_DETERMINISTIC_SCHEDULING=True, _r=scheduling),
    ):
        yield simulate


class Simulation:
    def __init__(self, world, state_dir, inventories=None, user=None, timeout=None):
        self._world = world
        self._state_dir = state_dir
        inventories = inventories or _inventories(world)
        self._user = user or User(world, inventories)
        self._invariants = Invariants(self._user)
        timeout = timeout or (30 if world.chance(0.05) else 1)
        self._tree = [FakeNode(world, self._invariants, each) for each in inventories if not each.name]
        self._workers = [
            FakeWorker(world, self._invariants, each, self._user, timeout)
            for each in inventories
            if each.name
        ]
        self._nodes = self._tree + self._workers
        self._engine = Engine(world, self._invariants)
        self._settings = {
            "instance.fanout": world.one_of(1, 2),
            "workers.timeout": timeout,
            "jobs.kill-grace": GRACE,
        }
        self._fault_rate = world.one_of(0.03, 0.1)
        self._faults_left = world.random.randint(1, _MOST_FAULTS)
        self._worker_faults_left = world.random.randint(1, _MOST_FAULTS_OF_WORKERS) * bool(self._workers)
        self._steps_left = _MOST_STEPS

    async def run(self):
        while True:
            self._restart_at = math.inf
            instance = brokers.running(
                self._world, self._state_dir, self._nodes, self._settings, self._engine
            )
            async with instance as self._brokers:
                with suppress(brokers.CrashError):
                    await self._serve()
                    return
                self._flush_after_crash()
            self._stay_down()

    async def _serve(self):
        self._world.note("broker", "starts up")
        while not self._brokers.are_ready:
            self._brokers.relay()
            self._commit()
            self._deliver_all()
            self.validate()
        await trio.testing.wait_all_tasks_blocked()
        self._round()
        self._check_all_records()
        self._user.connect(self._brokers)
        for worker in self._workers:
            worker.brokers = self._brokers
        while await self._step():
            self.validate()
        assert not self._invariants.open_jobs, f"jobs never end: {self._open_jobs()}"
        self._check_all_records()
        self._brokers.validate_idle()
        assert not self._engine.jobs, "the engine is left with a job"
        for shell in (node.shell for node in self._nodes if node.shell):
            assert not shell.start_requests.held, f"a shell is left with {list(shell.start_requests.held)}"
            assert not shell.gpu_locks, f"a shell is left with locks on {shell.gpu_locks}"

    def validate(self):
        assert not self._brokers.bugs, "\n".join(self._brokers.bugs)
        self._invariants.validate()
        self._steps_left -= 1
        assert self._steps_left, f"jobs never end: {self._open_jobs()}"

    async def _step(self):
        """Returns False when nothing is left to happen."""
        world = self._world
        pipes = [pipe for pipe in world.pipes if pipe.items and pipe.receive]
        if self._brokers.want_round and (not pipes or world.chance(0.4)):
            self._round()
        elif self._takes_fault(0.2):
            self._break_a_node()
        elif worker := self._worker_to_strike():
            worker.suffer()
        elif pipes and world.chance(0.85):
            pipe = world.random.choice(pipes)
            pipe.deliver(len(pipe.items) if world.chance(0.8) else 1)
        elif (not pipes and self._is_over) or not self._pass_time(0.01 if pipes else math.inf):
            return False
        tasks = trio.lowlevel.current_statistics()
        if tasks.tasks_runnable or tasks.seconds_to_next_deadline <= 0:
            await trio.testing.wait_all_tasks_blocked()
        self._brokers.relay()
        return True

    @property
    def _is_over(self):
        is_at_rest = all(worker.is_at_rest for worker in self._workers)
        return self._user.is_done and not self._invariants.open_jobs and is_at_rest

    def _round(self):
        # What a request sets off is the most fragile, so crashes come more often while one is open.
        if not self._takes_fault(2 if self._user.is_waiting else 0.7):
            self._commit()
            return
        if self._world.chance(0.5):
            self._world.note("broker", "crashes before a commit")
            self._brokers.run_round(crash_before_commit=True)
        self._commit()
        self._world.note("broker", "crashes after a commit")
        raise brokers.CrashError

    def _commit(self):
        self._brokers.run_round()
        records = [self._brokers.ask("job.info", id=job) for job in self._brokers.validate()]
        if records:
            self._world.note("broker", "commits", {each["id"]: each["state"] for each in records})
        for record in records:
            self._invariants.committed(record)

    def _pass_time(self, most):
        """Go on to the next thing that is due. Returns False if nothing ever is."""
        world = self._world
        deadline = min(
            self._user.deadline,
            self._brokers.deadline,
            self._engine.deadline,
            self._restart_at,
            world.now + trio.lowlevel.current_statistics().seconds_to_next_deadline,
            world.now + most,
            *(worker.deadline for worker in self._workers),
            *(tasks.deadline for node in self._nodes for tasks in node.tasks),
        )
        if deadline == math.inf:
            return False
        world.now = max(world.now, deadline)
        self._run_tasks()
        if self._user.deadline <= world.now:
            self._user.move()
        if self._restart_at <= world.now:
            world.note("broker", "is restarted, to have the lost rank back")
            raise brokers.CrashError
        return True

    def _run_tasks(self):
        self._engine.advance()
        for node in self._nodes:
            node.end_due_tasks()
        for worker in self._workers:
            worker.advance()

    def _takes_fault(self, weight):
        rate = self._fault_rate / (3 if self._workers else 1)  # Their runs take more steps.
        is_due = self._faults_left > 0 and self._world.chance(weight * rate)
        self._faults_left -= is_due
        return is_due

    def _worker_to_strike(self):
        at_work = [worker for worker in self._workers if worker.is_at_work]
        rate = self._fault_rate * (1 if self._invariants.open_jobs else 0.1)
        if at_work and self._worker_faults_left and self._world.chance(rate):
            self._worker_faults_left -= 1
            return self._world.one_of(*at_work)
        return None

    def _break_a_node(self):
        world = self._world
        if len(self._tree) > 1 and self._restart_at == math.inf and world.chance(0.3):
            world.note("broker", "loses a rank", len(self._tree) - 1)
            self._tree[-1].cut_off()
            self._brokers.lose_last_rank()
            self._restart_at = world.now + world.one_of(0.1, _LONGEST_OUTAGE)
        else:
            world.one_of(*self._nodes).kill_shell()

    def _deliver_all(self):
        for pipe in self._world.pipes:
            if pipe.items and pipe.receive:
                pipe.deliver(len(pipe.items))

    def _flush_after_crash(self):
        """Some of what the broker had sent still arrives, and the rest dies with it."""
        for pipe in self._world.pipes * 2:
            if pipe.items and pipe.receive and self._world.chance(0.5):
                pipe.deliver(self._world.random.randint(1, len(pipe.items)))
                self._brokers.relay()
        for worker in self._workers:
            worker.lose_rank_0()
        self._world.pipes.clear()

    def _stay_down(self):
        world = self._world
        for _ in range(world.one_of(0, 1, 3)):
            world.now += world.one_of(0.002, 0.1)
            self._run_tasks()
        if world.chance(0.1):
            world.note("host", "reboots")
            for node in self._tree:
                node.reboot()
        elif world.chance(0.15):
            world.one_of(*self._nodes).kill_shell()

    def _check_all_records(self):
        self._invariants.listed(self._brokers.ask("job.list", jobs={"all": True})["jobs"])

    def _open_jobs(self):
        records = (self._brokers.ask("job.info", id=each["id"]) for each in self._invariants.open_jobs)
        return {each["id"]: (each["state"], each["reason"]) for each in records}


def _inventories(world):
    """Real GPUs have UUIDs, and a job must lock them before it starts. Workers have names."""
    cores, are_real = world.one_of(1, 2, 2), world.chance(0.2)

    def gpus(rank):
        return tuple(Gpu(str(n), uuid=f"GPU-{rank}-{n}" if are_real else None) for n in range(2))

    size, workers = world.one_of(*_SHAPES)
    names = [""] * size + [f"w{number}" for number in range(workers)]
    return [
        Inventory(rank, name or "host", cores, 1 << 30, gpus=gpus(rank), name=name)
        for rank, name in enumerate(names)
    ]

"""Sources on an engine: the policy, and the allocator on a fake clock, with a fake engine and fake workers.

The numbers in comments are those of the HyperQueue issues in which users met the same fault.
"""

import json
from contextlib import asynccontextmanager
from functools import wraps
from itertools import count, pairwise
from types import SimpleNamespace
from unittest import mock

import pytest
import trio
import trio.testing

from lwj.engines import manifest
from lwj.engines.engine import EngineState, Status
from lwj.errors import LwjError
from lwj.resource.inventory import Gpu, Inventory
from lwj.settings import Settings
from lwj.workers import UNREACHABLE
from lwj_broker.core.rounds import Rounds
from lwj_broker.sched.request import GpuRequest, ResourceRequest
from lwj_broker.sched.resources import Node
from lwj_broker.storage.store import Store
from lwj_broker.workers.allocations import allocation, allocator, backoff, engine_source
from lwj_broker.workers.allocations.allocator import Allocator
from lwj_broker.workers.allocations.definition import define
from lwj_broker.workers.allocations.policy import Offer, plan

CORE = ResourceRequest()
GPU = ResourceRequest(gpus=GpuRequest(1000))
TWO_NODES = ResourceRequest(ntasks=2, nnodes=2)
MINUTE, HOUR = 60, 3600
PASS_SECONDS = 5  # Fewer passes make the hours go faster.
WAITING, RUNNING = Status(EngineState.WAITING), Status(EngineState.RUNNING)
PREEMPTED = Status(EngineState.ENDED, "PREEMPTED", was_killed=True)


def shape(cores=4, gpus=0, rank=-1):
    return Inventory(rank, "host", cores, 1 << 30, gpus=tuple(Gpu(str(n)) for n in range(gpus)))


def offer(cores=4, gpus=0, size=1, most=10, coming=(), **rest):
    return Offer(shape(cores, gpus), size, most, coming, **rest)


def free(cores, gpus=0, rank=1):
    return Node(shape(cores, gpus, rank), None).free


@pytest.mark.parametrize(
    ("waiting", "present", "offers", "new"),
    [
        ([], [], [offer()], [0]),
        ([(CORE, 9)], [], [offer()], [3]),
        ([(CORE, 9)], [], [offer(size=2)], [2]),
        ([(CORE, 4), (CORE._replace(cores=250), 16)], [], [offer()], [2]),
        ([(CORE._replace(tasks_per_node=1), 4)], [], [offer()], [1]),
        ([(GPU._replace(gpus=GpuRequest(250)), 16)], [], [offer(16, gpus=2)], [2]),
        # 488: what is free and what is coming suffices.
        ([(CORE, 9)], [free(1)], [offer(coming=[1, 1])], [0]),
        ([(CORE, 9)], [], [offer(coming=[1, 0])], [2]),
        # 705: the maximum counts the running ones too.
        ([(CORE, 4_000_000)], [], [offer(most=3, coming=[0, 1])], [1]),
        # A job counts for one source only.
        ([(CORE, 4)], [], [offer(), offer()], [1, 0]),
        ([(CORE, 4)], [], [offer(), offer(coming=[1])], [0, 0]),
        ([(CORE, 12)], [], [offer(most=1), offer()], [1, 2]),
        ([(CORE, 4)], [], [offer(may_ask=False), offer()], [0, 1]),
        ([(GPU, 1)], [], [offer(), offer(gpus=8), offer(gpus=1)], [0, 0, 1]),
        ([(CORE, 99)], [], [offer(gpus=1), offer(most=1)], [0, 1]),
        ([(CORE._replace(cores=8000), 1)], [], [offer(8, gpus=1), offer()], [1, 0]),
        # A job of several tasks asks for all that it needs, or for nothing.
        ([(TWO_NODES, 1)], [], [offer()], [2]),
        ([(TWO_NODES, 1)], [free(1)], [offer()], [1]),
        ([(TWO_NODES, 5)], [], [offer(size=2)], [2]),
        ([(TWO_NODES, 1)], [], [offer(most=1)], [0]),
        ([(TWO_NODES, 1)], [], [offer(most=2, coming=[0])], [0]),
        ([(TWO_NODES, 1)], [], [offer(most=1), offer(size=2)], [0, 1]),
        ([(TWO_NODES, 1)], [], [offer(most=1), offer(most=1)], [1, 1]),
        ([(ResourceRequest(ntasks=64), 1)], [], [offer(most=2)], [2]),
    ],
)
def test_new_allocations(waiting, present, offers, new):
    assert [demand.new for demand in plan(waiting, present, offers)] == new


def test_the_plan_books_nothing_and_passes_over_a_closed_node():
    open_node, closed = free(1), free(64, rank=2)
    closed.node.block(None, "drain", "by its user")
    (demand,) = plan([(CORE, 2)], [open_node, closed], [offer()])
    assert (demand.new, demand.placed, open_node.cores) == (1, 1, 1000)


def test_the_plan_says_what_is_spare_and_what_is_left():
    (demand,) = plan([(CORE, 5), (GPU, 2)], [], [offer(coming=[0, 1, 1, 1])])
    assert (demand.unneeded, demand.placed, demand.left, demand.unfit) == ({0, 3}, 5, 0, 2)
    (demand,) = plan([(CORE, 5)], [], [offer(most=1)])
    assert (demand.placed, demand.left) == (4, 1)


def test_an_invitation_is_in_the_secret_alone():
    definition = define(
        {"on": "k8s", "walltime": HOUR, "max": 1, "size": 2}, {"environ": {"A": "b"}}, Settings()
    )
    engine_job = definition.engine_job("k8s", "tag", "open sesame")
    job, secret = manifest.job(engine_job), manifest.secret(engine_job, "uid")
    assert "sesame" not in json.dumps([job, definition]) + repr(engine_job)
    assert job["spec"]["template"]["spec"]["automountServiceAccountToken"] is False
    assert secret["stringData"] == {"invitation": "open sesame"}
    assert secret["metadata"]["ownerReferences"][0]["uid"] == "uid"


class FakeEngine:
    cluster = "fake"

    def __init__(self):
        self.statuses = {}  # By id, which is the tag.
        self.tries = []
        self.cancelled = []
        self.refusal = None
        self.is_down = False
        self.log = ""

    def submit(self, engine_job):
        self.tries.append(trio.current_time())
        if self.refusal:
            raise LwjError(self.refusal)
        self.statuses[engine_job.tag] = WAITING
        return engine_job.tag

    def recover(self, engine_job):
        return engine_job.tag if engine_job.tag in self.statuses else None

    def poll(self, ids):
        if self.is_down:
            raise LwjError("it is down")
        return {each: self.statuses[each] for each in ids if each in self.statuses}

    def cancel(self, engine_id):
        if self.is_down:
            raise LwjError("it is down")
        self.cancelled.append(engine_id)
        self.statuses[engine_id] = Status(EngineState.ENDED, "CANCELLED", was_killed=True)

    def last_words(self, engine_job):
        return self.log

    def clean(self, engine_job):
        self.statuses.pop(engine_job.tag, None)


class World:
    """The engine and the workers, which outlast a broker."""

    def __init__(self, folder):
        self.folder = str(folder)
        self.engine = FakeEngine()
        self.waiting = []
        self.workers = []
        self.invitations = set()
        self.written_off = []
        self._ranks = count(1)

    @asynccontextmanager
    async def broker(self):
        """At its end, it crashes."""
        self.store, log = Store(self.folder), mock.Mock()
        rounds = Rounds(self.store, pytest.fail)
        pool = SimpleNamespace(
            roster=SimpleNamespace(of=lambda tag: [each for each in self.workers if each.tag == tag]),
            invite=lambda tag, source: self.invitations.add(tag) or "an invitation",
            revoke=self.invitations.discard,
            dismiss=lambda worker, cause, force: setattr(worker, "is_leaving", True),
            write_off=lambda worker, cause: self.written_off.append(cause) or self.leave(worker),
            reconsider=lambda: None,
            is_drained=lambda worker: False,
        )
        scheduler = SimpleNamespace(nodes={}, waiting=lambda: iter(self.waiting))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(rounds.run)
            self.pool = pool
            self.allocator = Allocator(
                pool, scheduler, self.store, rounds, nursery, log, lambda *_: Settings()
            )
            self.allocator.taken_names = self.allocator.sources.keys
            self.allocator.resume()
            yield
            nursery.cancel_scope.cancel()
        self.store.close()
        assert "Traceback" not in str(log.error.mock_calls)

    def add(self, **options):
        given = {"on": "slurm", "walltime": HOUR, "max": 1, "cores": 4} | options
        given = {name: value for name, value in given.items() if value is not None}
        return self.allocator.add(mock.Mock(), given, {}, check=False)["name"]

    @property
    def source(self):
        return self.allocator.sources["slurm"]

    def said(self):
        return "{state}: {reason}".format_map(self.source.describe())

    def pending(self):
        return [tag for tag, status in self.engine.statuses.items() if status == WAITING]

    async def next_pending(self):
        with trio.fail_after(HOUR):
            while not self.pending():
                await trio.sleep(PASS_SECONDS)
        return self.pending()[0]

    async def start(self, *, has_run_jobs=True, cores=4):
        tag = await self.next_pending()
        self.engine.statuses[tag] = RUNNING
        rank = next(self._ranks)
        worker = SimpleNamespace(
            rank=rank,
            name=f"node{rank}",
            tag=tag,
            inventory=shape(cores, rank=rank),
            is_connected=True,
            is_leaving=False,
            has_run_jobs=has_run_jobs,
        )
        self.workers.append(worker)
        self.allocator.hear(worker)
        return worker

    def disconnect(self, worker):
        worker.is_connected = False
        self.allocator.hear(worker)

    def leave(self, worker, status=None):
        self.workers.remove(worker)
        if status:
            self.engine.statuses[worker.tag] = status
        self.disconnect(worker)


@pytest.fixture
def world(tmp_path, monkeypatch):
    async def without_a_thread(function, *arguments, **_):
        await trio.lowlevel.checkpoint()
        return function(*arguments)

    world = World(tmp_path)
    monkeypatch.setattr(trio.to_thread, "run_sync", without_a_thread)
    monkeypatch.setattr(engine_source, "engine_for", lambda engine_job: world.engine)
    monkeypatch.setattr(engine_source, "time", SimpleNamespace(time=trio.current_time))
    monkeypatch.setattr(allocator, "PASS_SECONDS", PASS_SECONDS)
    monkeypatch.setattr(allocator, "_PAUSE_PER_WORK", 0)
    return world


def on_a_fake_clock(test):
    @wraps(test)
    def run(*arguments, **named):
        trio.run(lambda: test(*arguments, **named), clock=trio.testing.MockClock(autojump_threshold=0))

    return run


@on_a_fake_clock
async def test_a_job_that_would_outlast_a_fresh_worker_asks_for_nothing(world):  # 248
    async with world.broker():
        world.add()
        world.waiting = [(CORE._replace(walltime=HOUR), 1)]
        await trio.sleep(MINUTE)
        assert (world.engine.tries, world.said()) == ([], "active: its workers do not suit the 1 ready job")
        world.waiting = [(CORE._replace(walltime=58 * MINUTE), 1)]
        await world.next_pending()


@on_a_fake_clock
async def test_few_allocations_wait_at_once_and_they_outlast_a_lull(world):
    async with world.broker():
        world.add(max=100)
        world.waiting = [(CORE, 1000)]
        await trio.sleep(MINUTE)
        assert world.said().startswith("active: it has 4 allocations waiting for 1000 ready jobs")
        await world.start()
        await trio.sleep(MINUTE)
        world.waiting = []
        await trio.sleep(4 * MINUTE)
        assert (len(world.engine.tries), len(world.pending())) == (5, 4)
        world.waiting = [(CORE, 1)]
        oldest = world.pending()[0]
        await trio.sleep(2 * MINUTE)
        assert (len(world.engine.tries), world.pending()) == (5, [oldest])


@on_a_fake_clock
async def test_one_allocation_shows_the_shape_before_more_are_asked_for(world):
    async with world.broker():
        world.add(max=9, cores=None)
        world.waiting = [(CORE, 256)]
        await trio.sleep(MINUTE)
        assert len(world.pending()) == 1 and "first worker is to show" in world.said()
        await world.start(cores=128)
        await trio.sleep(MINUTE)
        assert len(world.pending()) == 2
        await world.start(cores=64)
    async with world.broker():
        assert [each.cores for each in world.source.shapes()] == [128] * 9


@on_a_fake_clock
async def test_refusals_back_off_and_never_pause(world):  # 501, 937
    async with world.broker():
        world.add(max=10)
        world.engine.refusal, world.waiting = "sbatch: QOSMaxSubmitJobPerUserLimit", [(CORE, 100)]
        await trio.sleep(HOUR)
        gaps = [later - earlier for earlier, later in pairwise(world.engine.tries)]
        assert gaps == pytest.approx([2, 8, 32, 128, 512, 900, 900, 900], abs=PASS_SECONDS)
        assert world.said().startswith("backing-off") and world.said().endswith("PerUserLimit")
        assert not world.invitations
    async with world.broker():
        await trio.sleep(MINUTE)
        assert len(world.engine.tries) == 9
        world.engine.refusal = None
        await world.start()
        assert world.source.record.backoff == backoff.Backoff()


@pytest.mark.parametrize(
    ("status", "log", "words"),
    [
        (Status(EngineState.ENDED, "FAILED"), f"lwj join: {UNREACHABLE}", "use lwj start --on slurm"),
        (Status(EngineState.ENDED, "FAILED"), "No module named 'lwj'", "lwj is not installed"),
        (Status(EngineState.ENDED, "FAILED"), "lwj join: no way\nsrun: error", "(FAILED): lwj join: no way"),
        (Status(EngineState.HOPELESS, "PartitionTimeLimit"), "", "never start: PartitionTimeLimit"),
        (RUNNING, "", "joined in 600 s"),
    ],
)
@on_a_fake_clock
async def test_a_source_that_keeps_failing_pauses_and_says_why(world, status, log, words):  # 921, 718, 937
    async with world.broker():
        world.add()
        world.engine.log, world.waiting = log, [(CORE, 1)]
        for _ in range(backoff.FAILURES_TO_PAUSE):
            world.engine.statuses[await world.next_pending()] = status
        await trio.sleep(20 * MINUTE)
        assert world.said().startswith("paused: 3 allocations in a row failed") and words in world.said()
        assert not (world.engine.statuses or world.invitations or world.allocator.expects_workers())
        world.source.resume()
        await world.next_pending()


@on_a_fake_clock
async def test_allocations_that_fail_together_count_once(world):
    async with world.broker():
        world.add(max=4)
        world.waiting = [(CORE, 100)]
        await trio.sleep(MINUTE)
        world.engine.statuses = dict.fromkeys(world.pending(), Status(EngineState.ENDED, "FAILED"))
        await trio.sleep(2 * MINUTE)
        assert world.said().startswith("active") and len(world.pending()) == 1


@pytest.mark.parametrize(("has_run_jobs", "least", "most"), [(True, 0, 200), (False, 682, 1000)])
@on_a_fake_clock
async def test_preemption_is_no_failure(world, has_run_jobs, least, most):  # 465, 861
    async with world.broker():
        world.add()
        world.waiting = [(CORE, 1)]
        for _ in range(5):
            world.leave(await world.start(has_run_jobs=has_run_jobs), PREEMPTED)
        await world.next_pending()
        assert least < world.engine.tries[-1] - world.engine.tries[0] < most


@on_a_fake_clock
async def test_workers_that_keep_idling_beside_waiting_jobs_pause_their_source(world):  # 248, 857
    async with world.broker():
        world.add()
        world.waiting = [(CORE, 1)]
        for _ in range(backoff.FAILURES_TO_PAUSE):
            world.leave(await world.start(has_run_jobs=False), Status(EngineState.ENDED, "COMPLETED"))
        await trio.sleep(MINUTE)
        assert world.said().startswith("paused") and "ran none of the jobs" in world.said()


@on_a_fake_clock
async def test_a_source_names_the_drain_for_which_its_worker_ran_nothing(world):
    async with world.broker():
        world.add()
        world.waiting, world.pool.is_drained = [(CORE, 1)], lambda worker: True
        worker = await world.start(has_run_jobs=False)
        world.leave(worker, Status(EngineState.ENDED, "COMPLETED"))
        await world.next_pending()
        assert f"lwj undrain for {worker.name}" in world.said()


@on_a_fake_clock
async def test_a_forgotten_allocation_is_written_off_unless_its_worker_is_there(world):  # 764
    async with world.broker():
        world.add()
        world.waiting = [(CORE, 1)]
        del world.engine.statuses[await world.next_pending()]
        worker = await world.start()
        del world.engine.statuses[worker.tag]
        await trio.sleep(5 * MINUTE)
        assert worker.is_leaving and not world.written_off and not world.pending()
        world.disconnect(worker)
        await world.next_pending()
        assert len(world.written_off) == 1


@on_a_fake_clock
async def test_a_worker_that_is_cut_off_is_written_off_only_when_the_engine_says_so(world):
    async with world.broker():
        world.add()
        world.waiting = [(CORE, 1)]
        worker = await world.start()
        world.disconnect(worker)
        world.engine.is_down = True
        await trio.sleep(20 * MINUTE)
        assert world.said() == "active: the engine does not answer: it is down"
        world.engine.is_down = False
        await trio.sleep(20 * MINUTE)
        assert not (world.written_off or world.engine.cancelled)
        world.engine.statuses[worker.tag] = PREEMPTED
        await world.next_pending()
        assert world.written_off == [f"slurm job {worker.tag} was ended by the engine: PREEMPTED"]


@on_a_fake_clock
async def test_an_allocation_that_is_requeued_or_outlasts_its_workers_is_cancelled(world):
    async with world.broker():
        world.add()
        world.waiting = [(CORE, 1)]
        requeued = await world.start()
        await trio.sleep(MINUTE)
        world.engine.statuses[requeued.tag] = WAITING
        world.disconnect(requeued)
        await trio.sleep(MINUTE)
        deserted = await world.start()
        world.leave(deserted)
        await trio.sleep(allocation.LINGER_SECONDS + MINUTE)
        assert world.engine.cancelled == [requeued.tag, deserted.tag]


@pytest.mark.parametrize("has_arrived", [True, False])
@on_a_fake_clock
async def test_a_crash_during_a_submission_leaves_one_allocation(world, monkeypatch, has_arrived):
    called = trio.Event()

    async def never_returning(function, *arguments):
        if has_arrived:
            function(*arguments)
        called.set()
        await trio.sleep_forever()

    with monkeypatch.context() as patch:
        patch.setattr(allocation, "call", never_returning)
        async with world.broker():
            world.add(max=5)
            world.waiting = [(CORE, 1)]
            await called.wait()
    async with world.broker():
        await trio.sleep(MINUTE)
        assert len(world.engine.tries) == 1
        assert world.pending() == list(world.source.allocations) == list(world.invitations)


@on_a_fake_clock
async def test_what_a_stop_could_not_cancel_the_next_broker_does(world):
    async with world.broker():
        world.add()
        world.waiting = [(CORE, 1)]
        tag = await world.next_pending()
        world.engine.is_down = True
        await world.allocator.shut_down()
        assert world.pending() == [tag]
    world.engine.is_down, world.waiting = False, []
    async with world.broker():
        await trio.sleep(MINUTE)
        assert world.engine.cancelled == [tag] and not world.allocator.has_allocations()


@on_a_fake_clock
async def test_a_removed_source_lets_jobs_finish_and_leaves_nothing_in_the_store(world):  # 785
    async with world.broker():
        world.add(max=2)
        world.waiting = [(CORE, 100)]
        worker = await world.start()
        waiting = await world.next_pending()
        world.source.remove(force=False)
        await trio.sleep(MINUTE)
    async with world.broker():
        await trio.sleep(MINUTE)
        assert world.engine.cancelled == [waiting] and worker.is_leaving and world.source.shapes() == []
        world.leave(worker, Status(EngineState.ENDED, "COMPLETED"))
        await trio.sleep(MINUTE)
        assert not (world.allocator.sources or world.invitations or world.engine.statuses)
        for table in ("engine_sources", "engine_allocations"):
            assert world.store.read(f"SELECT * FROM {table}").fetchall() == []

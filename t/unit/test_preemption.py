"""Which jobs are preempted, and that their room goes to the job that needed it."""

import pytest

from lwj.resource.inventory import Gpu, Inventory
from lwj_broker.sched.preemption import fewest_and_youngest
from lwj_broker.sched.request import ResourceRequest
from lwj_broker.sched.scheduler import Scheduler


class Box:
    def __init__(self, gpus, nodes=1):
        self.scheduler, self.now, self.last_id = Scheduler(), 0, 0
        for rank in range(nodes):
            devices = tuple(Gpu(str(index), memory=80 << 30) for index in range(gpus))
            self.scheduler.add_node(Inventory(rank, "host", 256, 1 << 40, gpus=devices))

    def submit(self, gpus, priority=0, count=1, group=None, **fields):
        """Returns the jobs that start, and those that are preempted."""
        ids = range(self.last_id + 1, self.last_id + 1 + count)
        self.last_id = ids[-1]
        self.scheduler.enqueue(
            ids, ResourceRequest.of({"opts.gpus-per-task": gpus, **fields}), priority, group
        )
        return self.step()

    def end(self, job_id):
        self.scheduler.release(job_id, self.now)
        return self.step()

    def step(self):
        self.now += 1
        started = [job_id for job_id, _ in self.scheduler.schedule(self.now)]
        victims = sorted(victim for victim, _ in self.scheduler.preempt())
        self.scheduler.validate()
        return started, victims


@pytest.mark.parametrize(
    ("running", "wanted", "victims"),
    [
        ([1, 1, 1, 1], 1, [4]),
        ([1, 1, 1, 1], 2, [3, 4]),
        ([2, 1, 1], 2, [1]),
        ([1, 1, 1], 2, [3]),
        ([2, 1, 1], 3, [1, 3]),
        ([0.5, 0.5, 1, 1, 0.5, 0.5], 1, [4]),
    ],
)
def test_the_fewest_and_then_the_youngest_are_stopped(running, wanted, victims):
    box = Box(4)
    for gpus in running:
        box.submit(gpus, preemptible=True)
    assert box.submit(wanted, priority=1) == ([], victims)
    assert box.step() == ([], [])


def test_only_preemptible_jobs_of_lower_priority_are_stopped():
    box = Box(3)
    box.submit(1, priority=-1)
    box.submit(1, priority=1, preemptible=True)
    box.submit(1, preemptible=True)
    assert box.submit(2, priority=1) == ([], [])
    assert box.submit(2, priority=2) == ([], [2, 3])


def test_an_array_preempts_as_many_as_it_can_run():
    box = Box(8)
    box.submit(1, count=8, preemptible=True)
    box.scheduler.limit(9, 3)
    assert len(box.submit(1, priority=1, count=1_000_000, group=9)[1]) == 3


def test_the_victims_of_one_task_share_a_node():
    box = Box(2, nodes=2)
    for _ in range(3):
        box.submit(1, preemptible=True)
    box.submit(1)
    assert box.submit(2, priority=1) == ([], [1, 2])


def test_a_short_job_does_not_backfill_the_room():
    box = Box(2)
    box.submit(1, count=2, preemptible=True, walltime=1000)
    assert box.submit(2, priority=1) == ([], [1, 2])
    assert box.submit(1, walltime=1) == ([], [])
    assert box.end(1) == ([], [])
    assert box.end(2) == ([3], [])


def test_a_job_that_is_ending_anyway_spares_the_others():
    box = Box(2)
    box.submit(1)
    box.submit(1, preemptible=True)
    box.scheduler.note_stopping(1)
    assert box.submit(1, priority=1) == ([], [])


def test_among_very_many_none_is_stopped_needlessly():
    assert fewest_and_youngest(range(100), float, lambda chosen: len(chosen) >= 40) == list(range(60, 100))


def test_memory_in_use_beyond_a_share_is_no_room_unless_its_gpu_is_emptied():
    box = Box(1)
    box.submit(0.25)
    box.submit(0, count=3, preemptible=True)
    box.scheduler.note_used_memory(0, {0: 76 << 30})
    assert box.submit(0.25, priority=1) == ([], [])
    box = Box(1)
    box.submit(0.25, preemptible=True)
    box.submit(0, count=3, preemptible=True)
    box.scheduler.note_used_memory(0, {0: 76 << 30})
    assert box.submit(0.25, priority=1) == ([], [1])


def test_vacated_gpus_are_kept_only_while_their_job_is_on_its_way():
    box = Box(2)
    box.submit(1, count=2, preemptible=True)
    assert box.submit(2, priority=1) == ([], [1, 2])
    box.end(1)
    assert box.scheduler.vacated_gpus(0) == {0, 1}
    box.scheduler.block(0, 0, "busy", "in use")
    assert box.end(2) == ([], [])
    assert not box.scheduler.vacated_gpus(0)


def test_an_instance_that_may_start_nothing_asks_nothing_of_others():
    box = Box(1)
    box.submit(1, count=2)
    demand = box.scheduler.demand
    assert demand.wanted_gpus(0) and list(demand.of_next())
    demand.is_suspended = True
    assert not (demand.wanted_gpus(0) or list(demand.of_next()))


def test_a_share_waits_for_no_turn_on_a_gpu_whose_memory_is_in_use():
    box = Box(2)
    box.scheduler.block(0, 1, "held", "held by another", passing=True)
    box.scheduler.note_used_memory(0, {0: 76 << 30})
    box.submit(0.25)
    assert box.scheduler.demand.wanted_gpus(0) == (1, {1})

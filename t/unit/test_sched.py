"""The scheduler's rules, one by one."""

import random
import sys
import tracemalloc

import pytest

from lwj.errors import LwjError
from lwj.resource.inventory import Gpu, Inventory
from lwj_broker.sched.placing import deal
from lwj_broker.sched.queue import DEPTH
from lwj_broker.sched.request import ResourceRequest
from lwj_broker.sched.scheduler import Scheduler

G = 1 << 30
KEYS = {
    "n": "ntasks",
    "N": "opts.nnodes",
    "t": "opts.tasks-per-node",
    "c": "opts.cores-per-task",
    "g": "opts.gpus-per-task",
    "T": "walltime",
    "mem": "opts.mem",
    "gpu_mem": "opts.gpu-mem",
    "model": "opts.gpu-model",
    "mask": "gpu-mask",
}


def request(**options):
    return ResourceRequest.of({KEYS[name]: value for name, value in options.items()})


def node(cores=8, mem=8 * G, gpus=0, **rest):
    """`gpus` is a count, or each GPU's memory and model."""
    devices = [()] * gpus if isinstance(gpus, int) else gpus
    return Inventory(
        0, "host", cores, mem, gpus=tuple(Gpu(str(i), *c) for i, c in enumerate(devices)), **rest
    )


class Box(Scheduler):
    def __init__(self, *nodes):
        super().__init__()
        for rank, inventory in enumerate(nodes):
            self.add_node(inventory._replace(rank=rank))
        self.last = self.time = 0
        self.placed = {}

    def add(self, count=1, priority=0, group=None, **options):
        """Submit jobs; return the ids of all that start."""
        self.check(request(**options))
        self.enqueue(range(self.last + 1, self.last + 1 + count), request(**options), priority, group)
        self.last += count
        return self.step()

    def end(self, *ids):
        for job_id in ids:
            self.release(job_id, self.time)
        return self.step()

    def step(self):
        started = dict(self.schedule(self.time))
        self.validate()
        self.placed |= started
        return list(started)

    def gpus(self, job_id):
        return [
            index
            for node_allocation in self.placed[job_id]
            for task in node_allocation.gpus
            for index in task
        ]

    def tasks(self, job_id):
        return {node_allocation.rank: node_allocation.ntasks for node_allocation in self.placed[job_id]}


@pytest.mark.parametrize(
    ("options", "fitting"),
    [
        ({"c": 0.1}, 80),
        ({"c": 0.3}, 26),
        ({"mem": 3 * G}, 2),
        ({"g": 0.1, "c": 0.01}, 10),
        ({"gpu_mem": 8 * G}, 3),
        ({"gpu_mem": 8 * G + 1}, 2),
        ({"g": 0.25, "gpu_mem": 12 * G}, 2),
        ({"g": 1, "gpu_mem": G}, 1),
    ],
)
def test_amounts_add_up_exactly(options, fitting):
    assert len(Box(node(gpus=[(24 * G,)])).add(100, **options)) == fitting


def test_shares_fill_the_fullest_gpu_and_whole_jobs_take_the_earliest():
    box = Box(node(gpus=3))
    for share in (0.5, 0.75, 0.25, 0.5, 1):
        box.add(g=share)
    assert [box.gpus(job_id) for job_id in range(1, 6)] == [[0], [1], [1], [0], [2]]
    assert [box.placed[job_id][0].shares for job_id in (1, 5)] == [(500,), ()]


def test_a_share_joins_a_begun_gpu_on_a_later_node():
    box = Box(node(gpus=2), node(gpus=2))
    box.add(g=0.9), box.add(g=1), box.add(g=0.5), box.end(2), box.add(g=0.5)
    assert box.placed[4][0][::4] == box.placed[3][0][::4] == (1, ((0,),))


def test_size_model_and_mask_choose_the_gpu():
    box = Box(node(gpus=[(16 * G, "Tesla T4"), (40 * G, "NVIDIA A100-SXM4"), (24 * G, "NVIDIA A10")]))
    box.add(gpu_mem=24 * G), box.add(g=0.1, model="a10"), box.add(g=0.1, mask=["0"])
    assert [box.gpus(job_id) for job_id in (1, 2, 3)] == [[1], [2], [0]]
    assert box.placed[1][0].shares == (600,)


def test_fractions_of_cores_stay_off_whole_jobs_cores():
    box = Box(node(cores=4))
    box.add(3, c=0.5), box.add(c=2)
    assert [box.placed[job_id][0].cores for job_id in (1, 2, 3, 4)] == [(3,), (3,), (2, 3), (0, 1)]


@pytest.mark.parametrize(
    ("cores", "options", "tasks"),
    [
        ([2, 4, 4], {"n": 3}, {1: 3}),
        ([2, 4, 4], {"n": 5}, {1: 3, 2: 2}),
        ([2, 4, 4], {"n": 5, "N": 2}, {0: 2, 1: 3}),
        ([1, 6], {"n": 6, "N": 2}, {0: 1, 1: 5}),
        ([4, 4, 4], {"n": 4, "t": 2}, {0: 2, 1: 2}),
        ([2, 2], {"n": 9}, {0: 5, 1: 4}),
        ([2, 64], {"n": 70}, {0: 4, 1: 66}),
        ([2, 2, 2], {"n": 9, "N": 2}, {0: 5, 1: 4}),
    ],
)
def test_tasks_lie_on_the_fewest_nodes(cores, options, tasks):
    box = Box(*map(node, cores))
    box.add(**options)
    assert box.tasks(1) == tasks


def test_deal():
    assert deal(5, [9, 9]) == [3, 2]
    assert deal(9, [1, 9, 2, 9]) == [1, 3, 2, 3]
    assert deal(4, [2, 2]) == [2, 2]


def test_an_oversubscribed_job_takes_every_core():
    box = Box(node(cores=2))
    assert (box.add(), box.add(n=8), box.end(1), box.add()) == ([1], [], [2], [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"n": 2, "g": 4},
            "2 tasks x 4 = 8 GPUs, but the instance has 4 GPUs, at most 2 GPUs on a.*--fake-gpus N",
        ),
        ({"g": 3}, "3 GPUs, but the instance has 4 GPUs, at most 2"),
        ({"g": 2, "model": "T4"}, "with --gpu-model the instance has 2 GPUs, at most 1 GPU on a node"),
        ({"n": 3, "c": 5}, "3 tasks x 5 = 15 cores, but the instance has 16, at most 8 on a node"),
        ({"mem": 9 * G}, "9G of memory, but the instance has 16G, at most 8G on a node"),
        ({"gpu_mem": 48 * G}, "48G of GPU memory on one GPU, but the largest has 40G"),
        ({"g": 1, "model": "A10"}, "no GPU is of the model 'A10'; choose from T4, A100"),
        ({"g": 1, "mask": []}, "is empty"),
        ({"g": 1, "mask": ["-1"]}, "is empty"),
        ({"g": 1, "mask": ["7"]}, r"mask '7' names none of the instance's GPUs \(0, 1\)"),
        ({"n": 3, "N": 3}, "3 nodes, but the instance has 2"),
        ({"n": 5, "t": 2}, "5 tasks, but 2 nodes can hold only 4"),
    ],
)
def test_what_can_never_fit_is_refused(options, message):
    both = node(gpus=[(16 * G, "T4"), (40 * G, "A100")])
    with pytest.raises(LwjError, match=message):
        Box(both, both).check(request(**options))


def test_no_gpus_gives_the_cause():
    with pytest.raises(LwjError, match=r"has 0 GPUs \(the driver failed\)"):
        Box(node(gpu_source="the driver failed")).check(request(g=1))


def test_placeholders_hold_any_count_that_the_mask_allows():
    box = Box(node(placeholders=True))
    assert box.add(2, n=2, g=4) == [1, 2]
    assert box.placed[2][0].gpus == ((0, 1, 2, 3), (4, 5, 6, 7))
    with pytest.raises(LwjError, match="mask names 2"):
        box.check(request(g=3, mask=["4", "5"]))


def test_unscheduled_jobs_take_the_first_ranks_and_allocate_nothing():
    box = Box(node(cores=2, gpus=4), node(cores=2, gpus=4), node(cores=2))
    assert [node_allocation[:4] for node_allocation in box.place_unscheduled(request(n=2))] == [
        (0, 0, 1, (0,)),
        (1, 1, 1, (0,)),
    ]
    assert [node_allocation.ntasks for node_allocation in box.place_unscheduled(request(n=5, N=2, c=4))] == [
        3,
        2,
    ]
    assert [node_allocation.gpus for node_allocation in box.place_unscheduled(request(n=3, g=2))] == [
        ((0, 1), (2, 3)),
        ((0, 1),),
    ]
    with pytest.raises(LwjError, match="5 GPUs"):
        box.place_unscheduled(request(g=5))
    assert len(box.add(6)) == 6


def test_priority_then_id():
    box = Box(node(cores=1))
    box.add(3), box.add(priority=-1), box.add(2, priority=5, mem=G)
    order = [1]
    while started := box.end(order[-1]):
        order += started
    assert order == [1, 5, 6, 2, 3, 4]


def test_with_walltimes_only_jobs_that_end_in_time_backfill():
    box = Box(node(cores=4))
    box.add(c=2, T=100), box.add(c=4)
    assert (box.add(T=101), box.add(), box.add(T=100)) == ([], [], [5])
    assert box.explain(3) == "behind job 2, for which the free resources are kept"
    box.retime(1, 200)
    assert box.step() == [3]


def test_what_the_first_job_leaves_spare_is_free_for_all():
    box = Box(node(gpus=4))
    box.add(g=2), box.add(g=2, T=100), box.end(1), box.add(g=3)
    assert (box.add(2, g=1), box.add(2, mem=G)) == ([4], [6, 7])
    assert box.end(2) == [3]


def test_without_walltimes_small_jobs_backfill_until_the_first_jobs_blockers_end():
    box = Box(node(cores=4))
    box.add(c=2), box.add(c=4)
    assert (box.add(10), box.end(3)) == ([3, 4], [5])
    assert (box.end(1), box.end(4), box.end(5)) == ([], [], [2])


@pytest.mark.parametrize("seed", range(40))
def test_a_stream_of_small_jobs_cannot_starve_a_big_one(seed):
    dice = random.Random(seed)
    box = Box(*[node(cores=4, gpus=4)] * dice.randint(1, 3))
    smalls = [{}, {"g": 1}, {"g": 0.5, "c": 0.5}, {"mem": 2 * G}, {"T": 10}, {"g": 1, "T": 10}]
    ends = {}

    def submit(**options):
        ends.update((job_id, box.time + dice.randint(1, 10)) for job_id in box.add(**options))

    while box.last < 4 or box.last in ends:
        submit(**dice.choice(smalls))
    box.withdraw(box.last)
    submit(**dice.choice([{"c": 4}, {"g": 4}, {"mem": 8 * G}, {"n": 4 * len(box.nodes)}]))
    big = box.last
    while big not in box.placed:
        assert box.time <= 20, "it waits for the jobs that it found, and for one more generation"
        for _ in range(6):
            submit(**dice.choice(smalls))
        box.time += 1
        over = [job_id for job_id, end in ends.items() if end == box.time]
        ends.update((job_id, box.time + dice.randint(1, 10)) for job_id in box.end(*over))


def test_jobs_that_wait_for_a_drained_gpu_hide_no_one():
    box = Box(node(gpus=2))
    box.block(0, 1, "drain", "drained: fan")
    for size in range(1, 3 * DEPTH):
        box.add(g=2, mem=size)
    assert box.explain(1) == "needs 2 GPUs, 1 free (GPU 1: drained: fan)"
    assert box.add(g=1) == [box.last]
    box.unblock(0, 1, "drain")
    assert box.end(box.last) == [1]


def test_a_crowd_of_gpu_jobs_does_not_hide_a_job_without():
    box = Box(node(gpus=1))
    for size in range(1, 3 * DEPTH):
        box.add(g=1, mem=size)
    assert box.add() == [box.last]


def test_gpus_are_kept_while_another_instance_has_its_turn():
    box = Box(node(cores=2, gpus=2))
    box.block(0, 1, "lock", "held by ann", passing=True)
    assert (box.add(g=2, c=2), box.add(g=1), box.add()) == ([], [], [3])
    assert box.demand.wanted_gpus(0) == (2, {0, 1})
    box.unblock(0, 1, "lock")
    assert box.end(3) == [1]


def test_a_claim_is_confirmed_refused_or_withdrawn():
    box = Box(node(gpus=4))
    box.claim = lambda job_id, placement: False
    assert (box.add(3, g=1), box.add()) == ([], [4])
    box.block(0, 1, "lock", "held by ann", passing=True)
    assert (box.confirm(1), box.refuse(2), box.withdraw(3), box.confirm(3)) == (True, True, True, False)
    box.claim = lambda job_id, placement: True
    assert sorted(box.step()) == [1, 2]
    assert (box.gpus(1), box.gpus(2)) == ([0], [2])


def test_a_confirmed_job_that_loses_its_locks_before_it_starts_must_claim_again():
    box, claims = Box(node(gpus=1)), []
    box.claim = lambda job_id, placement: claims.append(job_id)
    assert box.add(g=1) == []
    assert (box.confirm(1), box.refuse(1)) == (True, True)
    assert (box.step(), claims) == ([], [1, 1])


def test_the_cap_on_gpus():
    box = Box(node(gpus=4))
    box.max_gpus = 2
    assert len(box.add(9, g=0.5)) == 4
    assert "[gpus] max is 2" in box.explain(9)
    with pytest.raises(LwjError, match=r"\[gpus\] max allows 2"):
        box.check(request(g=3))


def test_max_running():
    box = Box(node())
    box.limit(1, 2)
    assert (box.add(9, group=1), box.add(), box.end(1)) == ([1, 2], [10], [3])
    assert "limited to 2" in box.explain(9)
    box.limit(1, 4)
    assert box.step() == [4, 5]


def test_a_changed_limit_is_not_kept_for_a_group_with_no_job_here():
    scheduler = Scheduler()
    scheduler.change_limit(1, 2)
    scheduler.validate()


def test_a_limit_outlasts_a_refused_claim_and_goes_with_the_last_job():
    box = Box(node(gpus=2))
    box.claim = lambda job_id, placement: False
    box.limit(1, 1)
    box.add(group=1, g=1)
    assert box.refuse(1)
    box.add(group=1, g=1)
    assert "limited to 1" in box.explain(2)
    assert box.withdraw(1) and box.withdraw(2)
    box.claim = None
    assert box.add(2, group=1, g=1) == [3, 4]


def test_a_withdrawn_job_gives_up_its_claim_at_once():
    box, unclaimed = Box(node(gpus=2)), []
    box.claim, box.unclaim = lambda job_id, placement: False, unclaimed.append
    box.add(3, g=1)
    assert box.confirm(2)
    assert all(map(box.withdraw, [1, 2, 3]))
    assert unclaimed == [1, 2]


def test_no_job_starts_whose_walltime_passes_the_deadline():
    box = Box(node())
    box.deadline = 100
    assert (box.add(T=101), box.add(T=100), box.add()) == ([], [2], [3])
    assert "end of the allocation" in box.explain(1)


def test_a_lost_node_is_waited_for():
    box = Box(node(cores=2), node(cores=2))
    box.add(2, n=2, c=2)
    box.remove_node(1)
    assert box.end(1) == []
    assert "waiting for a node" in box.explain(2)
    box.add_node(node(cores=2)._replace(rank=1))
    assert box.step() == [2]


def test_reasons_name_the_resource_and_its_holders():
    box = Box(node(cores=4, gpus=[(16 * G,), (16 * G,)]))
    box.add(g=1, mem=6 * G), box.add(g=0.75)
    for options in ({"g": 1}, {"gpu_mem": 8 * G}, {"c": 3, "mem": 4 * G}):
        box.add(**options)
    assert [box.explain(job_id) for job_id in (1, 3, 4, 5)] == [
        "",
        "needs 1 GPU, 0 free (GPU 0: job 1; GPU 1: job 2)",
        "needs 8G of GPU memory, at most 4G free on a GPU (GPU 0: job 1; GPU 1: job 2)",
        "needs 4G of memory, 2G free and 3 cores, 2 free",
    ]


def test_prefetched_jobs_inherit_in_order():
    box = Box(node(cores=1))
    box.add(4)
    assert (list(box.prefetch(1, 2)), box.recall()) == ([2, 3], [])
    box.release(2, 0)
    box.enqueue([2], request(), 0)
    assert (box.recall(), box.end(1), box.end(3)) == ([3], [], [2])


def test_locked_gpus_are_passed_on_only_for_a_moment():
    box = Box(node(gpus=1))
    box.claim = lambda job_id, placement: False
    box.add(9, g=1)
    box.confirm(1)
    box.schedule(0.4)
    assert list(box.prefetch(1, 2)) == [2, 3]
    box.schedule(0.6)
    assert (list(box.prefetch(3)), box.recall()) == ([], [])
    box.schedule(1.1)
    assert box.recall() == [2, 3]


def test_prefetched_jobs_give_way_to_a_better_job_a_block_and_free_room():
    box = Box(node(gpus=2))
    box.add(9, g=1)
    assert list(box.prefetch(1)) == [3]
    box.add(g=2, priority=1)
    assert (list(box.prefetch(2)), box.recall()) == ([], [3])
    box.withdraw(10)
    box.block(0, 0, "drain", "drained")
    assert (list(box.prefetch(3)), box.recall()) == ([], [3])
    box.unblock(0, 0, "drain")
    for job_id in range(4, 10):
        box.withdraw(job_id)
    assert (box.recall(), box.end(2), box.recall()) == ([], [], [3])


def test_an_idle_core_recalls_only_the_longest_prefetch_queue():
    box = Box(node(cores=3))
    box.add(8)
    assert (list(box.prefetch(1, 2)), list(box.prefetch(2, 3))) == ([4, 5], [6, 7, 8])
    assert (box.end(3), box.recall()) == ([], [6, 7, 8])


def test_a_million_waiting_jobs_take_no_memory():
    box = Box(node())
    tracemalloc.start()
    box.add(1_000_000)
    assert box.withdraw(500_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000


def calls_in_a_decision(waiting):
    dice = random.Random(0)
    box = Box(node(cores=16, gpus=2))
    for job_id in range(1, waiting):
        box.enqueue([job_id], request(g=dice.randint(1, 2), mem=G + job_id, T=dice.randint(0, 1)), 0)
    oldest = box.step()[0]
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    box.release(oldest, 0)
    box.schedule(0)
    sys.setprofile(None)
    return len(events)


def test_a_decision_does_not_grow_with_the_queue():
    assert calls_in_a_decision(20_000) <= 1.1 * calls_in_a_decision(200)


@pytest.mark.parametrize("sweep", [{"g": 1}, {"g": 0.5, "c": 0.5}, {"c": 2}])
def test_without_walltimes_what_is_freed_for_an_urgent_job_is_kept_for_it(sweep):
    box = Box(node(cores=16, gpus=8))
    running = box.add(24, group=1, **sweep)
    assert box.add(priority=1000, **({"g": 2} if "g" in sweep else {"c": 4})) == []
    started = []
    while not started:
        started = box.end(running.pop())
    assert started == [25]


def test_a_job_that_cannot_delay_an_urgent_one_still_backfills():
    box = Box(node(gpus=2))
    box.add(g=2), box.add(g=1, priority=1)
    assert len(box.add(10)) == 6  # One core is left for it.


def test_a_paused_gpu_gets_one_trial_and_is_used_if_no_other_is_left():
    box = Box(node(gpus=2))

    def fail(job_id):
        box.note_failure(7, [(0, index) for index in box.gpus(job_id)])
        return box.end(job_id)

    box.add(20, g=1, group=7)
    assert [fail(1), fail(3), fail(4)] == [[3], [4], []]
    box.try_once(7, (0, 0))
    assert [box.step(), fail(5)] == [[5], []]
    assert [fail(2), fail(6), fail(7)] == [[6], [7], [8, 9]]

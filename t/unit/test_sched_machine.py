"""Random histories: nothing is overallocated or leaked, and every job that can fit runs in the end."""

from collections import Counter
from fractions import Fraction

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from lwj.errors import LwjError
from lwj.resource.inventory import Gpu, Inventory
from lwj_broker.sched.request import ResourceRequest
from lwj_broker.sched.scheduler import Scheduler

G = 1 << 30
GPUS = [(16 * G, "T4"), (24 * G, "A10"), (80 * G, "A100")]
GROUPS = st.sampled_from([None, None, 1, 2])
PRIORITIES = st.sampled_from([0, 0, 0, 1, -1])
NODES = st.tuples(st.integers(1, 4), st.sampled_from([4, 8]), st.lists(st.sampled_from(GPUS), max_size=3))
JOBS = st.fixed_dictionaries(
    {"ntasks": st.sampled_from([1, 1, 1, 2, 3, 5, 9])},
    optional={
        "opts.cores-per-task": st.sampled_from([0.25, 0.4, 1, 1.5, 2]),
        "opts.gpus-per-task": st.sampled_from([0.25, 0.333, 0.5, 1, 1, 2]),
        "opts.mem": st.sampled_from([G // 2, G, 3 * G]),
        "walltime": st.sampled_from([1, 10, 100]),
        "preemptible": st.booleans(),
    },
)
RARE = st.sampled_from(
    [{}] * 6
    + [{"opts.nnodes": 1}, {"opts.nnodes": 2, "ntasks": 3}, {"opts.tasks-per-node": 1}]
    + [{"opts.gpu-mem": 8 * G}, {"opts.gpu-mem": 20 * G}, {"opts.gpu-model": "a10"}, {"gpu-mask": ["1", "2"]}]
)


def exact(number):
    return Fraction(str(number))


@seed(20260)
class Cluster(RuleBasedStateMachine):
    """Keeps its own accounts, from the placements alone."""

    @initialize(nodes=st.lists(NODES, min_size=1, max_size=3), cap=st.sampled_from([None, None, 1, 2]))
    def boot(self, nodes, cap):
        self.inventories = [
            Inventory(rank, "host", cores, mem * G, gpus=tuple(Gpu(str(i), *c) for i, c in enumerate(gpus)))
            for rank, (cores, mem, gpus) in enumerate(nodes)
        ]
        self.cap = cap
        self.now = 0
        self.jobs = {}  # id -> (fields, priority, group)
        self.waiting, self.held, self.done = set(), set(), set()
        self.running, self.prefetched_jobs = {}, {}  # by id: the placement; the prefetched jobs in order
        self.blocks, self.limits = {}, {}
        self.restart()

    @rule()
    def restart(self):
        self.scheduler = scheduler = Scheduler()
        scheduler.max_gpus = self.cap
        for inventory in self.inventories:
            scheduler.add_node(inventory)
        for (rank, gpu), passing in self.blocks.items():
            scheduler.block(rank, gpu, "test", "taken", passing)
        for holder, placement in self.running.items():
            after = None
            for job_id in (holder, *self.prefetched_jobs[holder]):
                fields, priority, group = self.jobs[job_id]
                scheduler.adopt(
                    job_id, ResourceRequest.of(fields), placement, self.now, priority, group, after
                )
                after = job_id
        for job_id in self.waiting:
            self.enqueue(job_id)

    def enqueue(self, *ids):
        fields, priority, group = self.jobs[ids[0]]
        if group in self.limits:
            self.scheduler.limit(group, self.limits[group])
        self.scheduler.enqueue(ids, ResourceRequest.of(fields), priority, group)

    @rule(fields=JOBS, rare=RARE, count=st.integers(1, 5), priority=PRIORITIES, group=GROUPS)
    def submit(self, fields, rare, count, priority, group):
        fields = fields | rare
        try:
            self.scheduler.check(ResourceRequest.of(fields))
        except LwjError as error:
            assert "; " in str(error)
            return
        ids = range(len(self.jobs) + 1, len(self.jobs) + 1 + count)
        self.jobs |= dict.fromkeys(ids, (fields, priority, group))
        self.waiting.update(ids)
        self.enqueue(*ids)

    @precondition(lambda self: self.running)
    @rule(data=st.data(), seconds=st.integers(0, 20))
    def finish(self, data, seconds):
        self.now += seconds
        self.end(data.draw(st.sampled_from(sorted(self.running))))

    def end(self, job_id):
        placement, prefetched_jobs = self.running.pop(job_id), self.prefetched_jobs.pop(job_id)
        self.done.add(job_id)
        self.scheduler.release(job_id, self.now)
        if prefetched_jobs:
            self.running[prefetched_jobs[0]], self.prefetched_jobs[prefetched_jobs[0]] = (
                placement,
                prefetched_jobs[1:],
            )

    @precondition(lambda self: self.waiting)
    @rule(data=st.data(), hold=st.booleans())
    def cancel_or_hold(self, data, hold):
        job_id = data.draw(st.sampled_from(sorted(self.waiting)))
        assert self.scheduler.withdraw(job_id)
        assert not self.scheduler.withdraw(job_id)
        self.waiting.remove(job_id)
        (self.held if hold else self.done).add(job_id)

    @precondition(lambda self: self.held)
    @rule()
    def release_held(self):
        for job_id in self.held:
            self.enqueue(job_id)
        self.waiting |= self.held
        self.held.clear()

    @rule(data=st.data(), passing=st.booleans())
    def drain_or_undrain(self, data, passing):
        inventory = data.draw(st.sampled_from(self.inventories))
        gpu = data.draw(st.sampled_from([None, *range(len(inventory.gpus))]))
        if (inventory.rank, gpu) in self.blocks:
            del self.blocks[inventory.rank, gpu]
            self.scheduler.unblock(inventory.rank, gpu, "test")
        else:
            self.blocks[inventory.rank, gpu] = passing
            self.scheduler.block(inventory.rank, gpu, "test", "taken", passing)

    @rule(group=st.integers(1, 2), limit=st.integers(1, 3))
    def throttle(self, group, limit):
        self.limits[group] = limit
        if any(self.jobs[job_id][2] == group for job_id in (*self.waiting, *self.running)):
            self.scheduler.limit(group, limit)

    @precondition(lambda self: self.running)
    @rule()
    def prefetch(self):
        for holder, placement in self.running.items():
            for prefetched_job in self.scheduler.prefetch([holder, *self.prefetched_jobs[holder]][-1], 2):
                self.check_start(prefetched_job, placement)
                assert ResourceRequest.of(self.jobs[prefetched_job][0]) == ResourceRequest.of(
                    self.jobs[holder][0]
                )
                self.prefetched_jobs[holder].append(prefetched_job)

    @precondition(lambda self: any(self.prefetched_jobs.values()))
    @rule()
    def revoke(self):
        for job_id in self.scheduler.recall():
            next(
                prefetched_jobs
                for prefetched_jobs in self.prefetched_jobs.values()
                if job_id in prefetched_jobs
            ).remove(job_id)
            self.scheduler.release(job_id, self.now)
            self.enqueue(job_id)
            self.waiting.add(job_id)

    @invariant()
    def schedule_and_audit(self):
        for job_id, placement in self.scheduler.schedule(self.now):
            self.check_start(job_id, placement)
            self.running[job_id], self.prefetched_jobs[job_id] = placement, []
            group = self.jobs[job_id][2]
            if group in self.limits:
                assert sum(self.jobs[other][2] == group for other in self.running) <= self.limits[group]
        for victim, urgent in self.scheduler.preempt():
            (fields, priority, _), (_, higher, _) = self.jobs[victim], self.jobs[urgent]
            assert fields["preemptible"] and priority < higher
            assert victim in self.running and urgent in self.waiting
        self.scheduler.validate()
        for inventory in self.inventories:
            self.audit(inventory)
        for job_id in self.waiting:
            assert self.scheduler.explain(job_id) not in ("", "about to start")

    def check_start(self, job_id, placement):
        self.waiting.remove(job_id)
        fields = self.jobs[job_id][0]
        tasks = [
            task
            for node_allocation in placement
            for task in range(node_allocation.first_task, node_allocation.first_task + node_allocation.ntasks)
        ]
        assert tasks == list(range(fields["ntasks"]))
        assert len(placement) == fields.get("opts.nnodes", len(placement))
        for node_allocation in placement:
            assert node_allocation.cores and 0 < node_allocation.ntasks <= fields.get(
                "opts.tasks-per-node", node_allocation.ntasks
            )
            assert (node_allocation.rank, None) not in self.blocks
            wants_gpus = "opts.gpus-per-task" in fields or "opts.gpu-mem" in fields
            assert len(node_allocation.gpus) == (node_allocation.ntasks if wants_gpus else 0)
            for index in (index for task in node_allocation.gpus for index in task):
                gpu = self.inventories[node_allocation.rank].gpus[index]
                assert (node_allocation.rank, index) not in self.blocks
                assert gpu.name in fields.get("gpu-mask", [gpu.name])
                assert gpu.model == fields.get("opts.gpu-model", gpu.model).upper()

    def audit(self, inventory):
        cores, mem, gpus, owned = 0, 0, Counter(), []
        for job_id, placement in self.running.items():
            fields = self.jobs[job_id][0]
            for node_allocation in (
                node_allocation for node_allocation in placement if node_allocation.rank == inventory.rank
            ):
                each = exact(fields.get("opts.cores-per-task", 0))
                cores += each * node_allocation.ntasks or len(node_allocation.cores)
                owned += node_allocation.cores if each.denominator == 1 else ()
                mem += fields.get("opts.mem", 0) * node_allocation.ntasks
                for index in (index for task in node_allocation.gpus for index in task):
                    by_size = Fraction(fields.get("opts.gpu-mem", 0), inventory.gpus[index].memory)
                    gpus[index] += max(min(exact(fields.get("opts.gpus-per-task", 0)), 1), by_size)
        assert cores <= inventory.cores and mem <= inventory.mem and len(owned) == len(set(owned))
        assert max(gpus.values(), default=0) <= 1 and len(gpus) <= (self.cap or len(gpus))

    def teardown(self):
        if not hasattr(self, "scheduler"):
            return
        for rank, gpu in self.blocks:
            self.scheduler.unblock(rank, gpu, "test")
        self.blocks.clear()
        self.release_held()
        self.schedule_and_audit()
        while self.running:
            self.end(min(self.running))
            self.schedule_and_audit()
        assert self.done == set(self.jobs)


TestCluster = Cluster.TestCase
TestCluster.settings = settings(
    max_examples=100,
    stateful_step_count=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

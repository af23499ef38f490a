"""Prefetching."""

import sys

import pytest

from lwj.messages.launch import NodeAllocation
from lwj_broker.executors.prefetch import PrefetchQueues
from lwj_broker.job.model import Attempt, Job, Phase, Spec


def begin(queues, spec):
    jobs = [
        Job(job_id, spec, spec, Phase.RUNNING, Attempt(1, (NodeAllocation(0, 0, 1, (0,)),)))
        for job_id in spec.ids[:2]
    ]
    for job in jobs:
        queues.begin(job)
    return jobs


def prefetched_after(*durations):
    queues, spec = PrefetchQueues(), Spec.parse(range(1, 99), {"array": 1})
    for ran_for in durations:
        first, second = begin(queues, spec)
        queues.leave(first, ran_for)
    for tail, _ in queues.open_tails():
        if tail is second or tail.phase is Phase.PENDING:
            queues.extend(tail, [Job(tail.id + 1, spec, spec, Phase.PENDING, Attempt())])
    return len(queues.behind(second.id))


@pytest.mark.parametrize(
    ("ran_for", "ahead"), [(-1, 127), (0, 127), (0.001, 127), (0.019, 9), (0.049, 3), (10, 0)]
)
def test_the_quicker_jobs_end_the_more_are_prefetched(ran_for, ahead):
    assert prefetched_after(*[ran_for] * 9) == ahead


def test_one_quick_job_changes_little_and_one_slow_job_much():
    assert prefetched_after(10, 10, 0.001) == 1
    assert prefetched_after(*[0.001] * 9, 10) == 0


def test_an_array_is_forgotten_though_its_jobs_end_out_of_order():
    queues, spec = PrefetchQueues(), Spec.parse(range(1, 3), {})
    references = sys.getrefcount(spec)
    jobs = begin(queues, spec)
    while jobs:
        queues.leave(jobs.pop(), 0.001)
    assert list(queues.open_tails()) == []
    assert sys.getrefcount(spec) == references

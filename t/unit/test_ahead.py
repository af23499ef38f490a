"""Granting ahead."""

import sys

import pytest

from lwj.job import states
from lwj.messages.launch import NodeAllocation
from lwj_broker.job.job import Job, Spec
from lwj_broker.job.running.ahead import Chains


def begin(chains, spec):
    jobs = [
        Job(job_id, states.RUNNING, spec, {"seats": (NodeAllocation(0, 0, 1, (0,)),)})
        for job_id in spec.ids[:2]
    ]
    for job in jobs:
        chains.begin(job)
    return jobs


def granted_ahead_after(*durations):
    spec = Spec(range(1, 99), {})
    for ran_for in durations:
        chains = Chains()
        first, second = begin(chains, spec)
        chains.leave(first, ran_for)
    for tail in chains.open_tails():
        chains.append(tail, Job(tail.id + 1, states.SUBMITTED, spec, {}))
    return len(chains.heirs_of(second))


@pytest.mark.parametrize(
    ("ran_for", "ahead"), [(-1, 31), (0, 31), (0.001, 31), (0.019, 9), (0.049, 3), (10, 0)]
)
def test_the_quicker_jobs_end_the_more_are_granted_ahead(ran_for, ahead):
    assert granted_ahead_after(*[ran_for] * 9) == ahead


def test_one_quick_job_changes_little_and_one_slow_job_much():
    assert granted_ahead_after(10, 10, 0.001) == 1
    assert granted_ahead_after(*[0.001] * 9, 10) == 0


def test_an_array_is_forgotten_though_its_jobs_end_out_of_order():
    chains, spec = Chains(), Spec(range(1, 3), {})
    references = sys.getrefcount(spec)
    jobs = begin(chains, spec)
    while jobs:
        chains.leave(jobs.pop(), 0.001)
    assert list(chains.open_tails()) == []
    assert sys.getrefcount(spec) == references

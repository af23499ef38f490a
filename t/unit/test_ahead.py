"""Granting ahead."""

import sys

from lwj.job import states
from lwj.messages.launch import Seat
from lwj_broker.job.job import Job, Spec
from lwj_broker.job.running.ahead import Chains


def begin(chains, spec):
    jobs = [Job(job_id, states.RUNNING, spec, {"seats": (Seat(0, 0, 1, (0,)),)}) for job_id in spec.ids[:2]]
    for job in jobs:
        chains.begin(job)
    return jobs


def test_chains_grow_only_while_jobs_end_quickly():
    for ran_for, growing in (0.001, [2]), (10, []):
        chains = Chains()
        first, _ = begin(chains, Spec(range(1, 9), {}))
        chains.leave(first, ran_for)
        assert [tail.id for tail in chains.open_tails()] == growing


def test_an_array_is_forgotten_though_its_jobs_end_out_of_order():
    chains, spec = Chains(), Spec(range(1, 3), {})
    references = sys.getrefcount(spec)
    jobs = begin(chains, spec)
    while jobs:
        chains.leave(jobs.pop(), 0.001)
    assert list(chains.open_tails()) == []
    assert sys.getrefcount(spec) == references

"""A few seeds of the simulation. `make simulate` runs many more."""

from collections import Counter

import pytest

from .simulation import simulator

SEEDS = 150
RARE_EVENTS = {
    *("crashes before a commit", "crashes after a commit", "dies", "loses a rank", "reboots"),
    *("is adopted", "repeats a result", "takes a prefetched job", "gives back", "starts a part of"),
    *("signals", "times out", "locks", "cannot lock", "accepts", "cancels", "job.requeue"),
    *("joins", "rejoins", "drops its link", "loses its broker", "goes down", "is told to leave"),
    *("is turned away", "outlasts the timeout", "starts the step"),
}


@pytest.fixture
def simulate():
    with simulator() as simulate:
        yield simulate


def test_the_invariants_hold_through_every_kind_of_fault(simulate):
    seen = sum((simulate(seed).seen for seed in range(SEEDS)), Counter())
    assert not RARE_EVENTS - seen.keys()


def test_the_tasks_of_a_rank_that_was_lost_during_a_recovery_die_before_it_gets_others(simulate):
    assert simulate(661).seen["loses a rank"]


def test_gpu_jobs_that_cannot_start_do_not_keep_the_broker_probing(simulate):
    assert simulate(7744).seen["cannot lock"]


def test_a_seed_always_takes_the_same_steps(simulate):
    for seed in range(10):
        assert simulate(seed).steps() == simulate(seed).steps()

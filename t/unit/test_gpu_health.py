"""A failing card is told from a failing script."""

from itertools import count

from lwj_broker.resource.health import FAST_SECONDS, JOBS_TO_DRAIN, Health, Run

job_ids = count(1)


def run(command, *cards, at=0, seconds=1, job=None):
    return Run(job or next(job_ids), command, frozenset((0, card) for card in cards), at, at + seconds)


def fail_often(health, command, *cards, **details):
    for _ in range(JOBS_TO_DRAIN):
        health.failed(run(command, *cards, **details))


def test_a_command_that_fails_on_one_card_only_accuses_it():
    health = Health()
    health.succeeded(run("train", 1))
    fail_often(health, "train", 0)
    assert list(health.accused) == [(0, 0)]


def test_the_success_may_end_long_after_the_failures():
    health = Health()
    fail_often(health, "train", 0)
    assert not health.accused
    health.succeeded(run("train", 1, seconds=3600))
    assert list(health.accused) == [(0, 0)]


def test_a_buggy_script_beside_a_good_one_accuses_nothing():
    health = Health()
    fail_often(health, "buggy", 0)
    health.succeeded(run("good", 1))
    fail_often(health, "buggy", 0)
    assert not health.accused


def test_a_script_that_was_broken_or_mended_between_runs_accuses_nothing():
    health = Health()
    health.succeeded(run("train", 1, at=0))
    fail_often(health, "train", 0, at=100)
    health.succeeded(run("train", 1, at=200))
    assert not health.accused


def test_a_sweep_whose_later_inputs_are_bad_accuses_nothing():
    health = Health()
    good = run("sweep", 0, seconds=30)
    fail_often(health, "sweep", 1)
    fail_often(health, "sweep", 2)
    health.succeeded(good)
    assert not health.accused


def test_a_card_that_ran_the_command_is_accused_only_when_a_later_job_succeeds():
    health = Health()
    health.succeeded(run("sweep", 1))
    earlier = run("sweep", 0, seconds=30)
    fail_often(health, "sweep", 1, at=2)
    health.succeeded(earlier)
    assert not health.accused
    health.succeeded(run("sweep", 2, at=2))
    assert list(health.accused) == [(0, 1)]


def test_slow_failures_retries_and_jobs_of_several_cards_accuse_nothing():
    health = Health()
    health.succeeded(run("train", 3))
    fail_often(health, "train", 0, seconds=FAST_SECONDS)
    fail_often(health, "train", 0, job=999)
    fail_often(health, "train", 1, 2)
    assert not health.accused


def test_a_card_is_cleared_when_the_command_fails_on_a_working_card_too():
    health = Health()
    health.succeeded(run("sweep", 1))
    fail_often(health, "sweep", 0)
    health.failed(run("sweep", 1))
    assert list(health.accused) == [(0, 0)]
    health.succeeded(run("sweep", 1))
    assert not health.accused


def test_a_pardoned_card_starts_afresh():
    health = Health()
    health.succeeded(run("train", 1))
    fail_often(health, "train", 0)
    health.pardon((0, 0))
    health.failed(run("train", 0))
    assert not health.accused


def test_three_commands_that_once_worked_elsewhere_accuse_a_card_but_never_the_last():
    health = Health()
    for command in "abc":
        health.succeeded(run(command, 0, at=0))
        health.succeeded(run(command, 1, at=0))
    for card in 0, 1:
        for command in "abc":
            health.failed(run(command, card, at=100))
    assert list(health.accused) == [(0, 0)]

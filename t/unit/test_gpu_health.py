"""A failing GPU is told from a failing script: rule by rule, and in simulated sweeps."""

import heapq
import random
from collections import deque
from itertools import count

import pytest

from lwj_broker.resource.health import FAST_SECONDS, Health, Run

ENOUGH = 17  # Failures around one success of the same arguments.


class Box:
    """Jobs that end one after another, all of them having run at about the same time."""

    def __init__(self):
        self.running = {}
        self.health = Health(lambda gpu: self.running.get(gpu[1], []))
        self.ids = count(1)

    def run(self, command, *gpus, array=None, index=None, numbers=None, at=0, seconds=1, job=None):
        gpus, job = frozenset((0, gpu) for gpu in gpus), job or next(self.ids)
        arguments, index = (numbers, job) if index is None else (index, index)
        return Run(job, command, arguments, array, index, gpus, at, at + seconds)

    def succeed(self, *words, **details):
        self.health.succeeded(self.run(*words, **details))

    def fail(self, *words, times=1, **details):
        for _ in range(times):
            self.health.failed(self.run(*words, **details))

    def fail_around_a_success(self, command, *gpus, **details):
        self.fail(command, *gpus, **details)
        self.succeed(command, 9)
        self.fail(command, *gpus, times=ENOUGH - 1, **details)

    @property
    def suspects(self):
        return [gpu for _, gpu in self.health.suspects]


@pytest.fixture
def box():
    return Box()


def test_a_command_that_fails_on_one_gpu_only_suspects_it(box):
    box.fail_around_a_success("train", 0)
    assert box.suspects == [0]


def test_the_success_may_end_long_after_the_failures(box):
    box.fail("train", 0)
    good = box.run("train", 1, seconds=3600)
    box.fail("train", 0, times=1000)
    assert not box.suspects
    box.health.succeeded(good)
    assert box.suspects == [0]


def test_a_buggy_script_beside_a_good_one_suspects_nothing(box):
    for _ in range(100):
        box.fail("buggy", 0)
        box.succeed("good", 1)
    assert not box.suspects


def test_a_script_that_was_broken_or_fixed_while_its_jobs_ran_suspects_nothing(box):
    box.fail("other", 0)
    before = box.run("train", 1, seconds=3600)
    box.fail("train", 0, times=100)
    box.succeed("train", 2)
    box.health.succeeded(before)
    assert not box.suspects


def test_a_broken_library_under_commands_that_worked_before_suspects_nothing(box):
    for command in "abcdefgh":
        box.succeed(command, 1)
    for command in "abcdefgh":
        box.fail(command, 0, at=100, times=10)
    assert not box.suspects


def test_different_commands_that_work_elsewhere_meanwhile_suspect_a_gpu(box):
    for command in "abc":
        box.fail(command, 0)
    for command in "abc":
        box.succeed(command, 1)
    box.fail("a", 0, times=2)
    assert box.suspects == [0]


@pytest.mark.parametrize("bad", [range(1), range(3, 40), range(1, 40, 2)])
def test_the_same_bad_indexes_suspect_nothing_however_often_they_are_tried(box, bad):
    for index in [*range(40)] * 5:
        if index in bad:
            box.fail("sweep", 0, index=index)
        else:
            box.succeed("sweep", 1, index=index)
    assert not box.suspects


def test_one_bad_number_suspects_nothing_however_often_it_is_tried(box):
    for seed in range(50):
        box.fail("train", 0, numbers="bad", times=1 + seed % 3)
        box.succeed("train", 1, numbers=seed)
    assert not box.suspects


def test_a_rerun_settles_what_a_sweep_could_not(box):
    box.succeed("sweep", 0, index=0)
    for index in range(1, 20):
        box.fail("sweep", 1, index=index)
    assert not box.suspects
    box.succeed("sweep", 0, index=1)
    box.fail("sweep", 1, index=2)
    assert box.suspects == [1]


def test_slow_failures_retries_and_jobs_of_several_gpus_suspect_nothing(box):
    box.fail_around_a_success("slow", 0, seconds=FAST_SECONDS)
    box.fail_around_a_success("wide", 1, 2)
    box.fail("retried", 3)
    box.succeed("retried", 9)
    box.fail("retried", 3, times=100, job=999)
    assert not box.suspects


def test_a_job_that_outlasts_the_failures_speaks_for_its_gpu(box):
    box.running[0] = [next(box.ids)]
    box.fail_around_a_success("train", 0)
    box.succeed("train", 1)
    assert not box.suspects


def test_a_gpu_is_cleared_when_the_command_fails_on_a_working_gpu_too(box):
    box.fail_around_a_success("sweep", 0)
    box.fail("sweep", 1)
    assert box.suspects == [0]
    box.succeed("sweep", 1)
    assert not box.suspects


def test_the_bugs_of_one_array_do_not_excuse_the_next(box):
    box.fail("sweep", 1, array=1, index=0)
    box.succeed("sweep", 1, array=2, index=0)
    for index in range(1, 20):
        box.fail("sweep", 0, array=2, index=2 * index + index % 2)
        box.succeed("sweep", 1, array=2, index=2 * index + 1 - index % 2)
    assert box.suspects == [0]


def test_a_cleared_gpu_starts_afresh(box):
    box.fail_around_a_success("train", 0)
    box.health.clear((0, 0))
    box.fail("train", 0)
    assert not box.suspects


def simulate(rng, gpus, jobs, fails, slowdowns=(1, 3, 10, 100)):
    """Run an array, each job on the earliest free GPU. Return the GPUs that were ever suspected."""
    box, ever = Box(), set()
    failure_seconds = rng.uniform(1, 20)
    success_seconds = failure_seconds * rng.choice(slowdowns)
    jitter = rng.choice([0.02, 0.2, 0.5])
    waiting, ends, now = deque(range(jobs)), [], 0
    while waiting or ends:
        for gpu in range(gpus):
            if waiting and gpu not in box.running and gpu not in box.suspects:
                index = waiting.popleft()
                failed = fails(index, gpu)
                seconds = (failure_seconds if failed else success_seconds) * (1 + jitter * rng.uniform(-1, 1))
                run = box.run("sweep", gpu, array=1, index=index, at=now, seconds=seconds)
                box.running[gpu] = [run.job]
                heapq.heappush(ends, (run.ended, gpu, failed, run))
        now, gpu, failed, run = heapq.heappop(ends)
        del box.running[gpu]
        (box.health.failed if failed else box.health.succeeded)(run)
        ever.update(box.suspects)
    return ever


def scattered(rng, jobs):
    share = rng.choice([0.1, 0.3, 0.5, 0.7, 0.9])
    return {index for index in range(jobs) if rng.random() < share}


def one_range(rng, jobs):
    return range(*sorted(rng.sample(range(jobs + 1), 2)))


def all_but_the_first(rng, jobs):
    return range(rng.randint(0, 8), jobs)


def values_of_a_grid_axis(rng, jobs):
    values, stride = rng.randint(2, 8), rng.choice([1, 1, 2, 3, 4, 10])
    bad = one_range(rng, values)
    return {index for index in range(jobs) if index // stride % values in bad}


@pytest.mark.parametrize("bug", [one_range, all_but_the_first, values_of_a_grid_axis, scattered])
def test_simulated_sweeps_with_bad_arguments_leave_the_gpus_alone(bug):
    for seed in range(1000):
        rng = random.Random(seed)
        gpus, jobs = rng.choice([2, 3, 4, 8]), rng.choice([8, 20, 50, 100])
        bad = bug(rng, jobs)
        assert not simulate(rng, gpus, jobs, lambda index, gpu, bad=bad: index in bad), seed


@pytest.mark.parametrize("gpus", [2, 4, 8])
def test_a_simulated_bad_gpu_is_suspected_and_no_other(gpus):
    """Its failures are quicker than a success. Else the GPUs keep in step, and it gets a stride."""
    for seed in range(50):
        rng = random.Random(seed)
        bad, since = rng.randrange(gpus), rng.choice([0, 50])

        def fails(index, gpu, bad=bad, since=since):
            return gpu == bad and index >= since

        assert simulate(rng, gpus, 1000, fails, slowdowns=(2, 3, 10, 100)) == {bad}, seed

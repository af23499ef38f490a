"""Faults of workers at chosen moments. The simulation's invariants hold throughout, as for any seed."""

from functools import partial
from itertools import cycle
from math import inf

import pytest

from lwj.job import states
from lwj.limits import LOSSES_PER_JOB
from lwj.workers import OUT_OF_TIME

from .scripted import Scripted
from .shell import GRACE
from .simulation import simulator


@pytest.fixture(scope="module")
def play():
    def play(script, seeds=2, **options):
        for seed in range(seeds):
            simulate(seed, partial(Scripted, script=script, **options))

    with simulator() as simulate:
        yield play


def die_slowly(node):
    for tasks in node.tasks:
        tasks.dies_after = GRACE


def test_a_retry_waits_for_a_worker_that_is_slowest_to_kill_its_job(play):
    def script(it):
        job = yield from it.run_job(100, requeue=True)
        (busy,) = (each for each in it.workers if each.tasks)
        die_slowly(busy)
        busy.drop_link(outage=90, noticed_here=33, noticed_there=0)
        yield lambda: it.record(job)["attempt"] == 2 and it.record(job)["state"] == "running"
        it.user.cancel([job])

    play(script, seeds=1, workers=2, timeout=30)


def test_each_worker_gets_no_job_until_its_own_part_of_a_stray_has_died(play):
    def script(it):
        stray = yield from it.run_job(inf, nnodes=2, ntasks=2)
        for worker in it.workers:
            worker.drop_link(outage=3)
        it.user.cancel([stray])
        yield from it.await_end(stray)
        die_slowly(it.workers[0])
        yield from it.submit(1, size=2)

    play(script, workers=2)


def test_a_part_that_was_given_up_keeps_its_core_though_its_job_ends(play):
    def script(it):
        job = yield from it.run_job(inf, nnodes=2, ntasks=2)
        first, second = it.workers
        first.drop_link(outage=3)
        it.user.cancel([job])
        (slow,) = second.tasks
        slow.dies_after = 3.1  # So the job is still active when the first returns.
        die_slowly(first)
        yield from it.submit(1, size=2)

    play(script, workers=2)


def test_a_job_that_was_given_up_stays_lost_when_its_worker_returns_with_a_result(play):
    def script(it):
        job = yield from it.run_job(inf, nnodes=2, ntasks=2, requeue=True)
        first, second = it.workers
        yield lambda: not any(tasks.fences for worker in it.workers for tasks in worker.tasks)
        first.drop_link(outage=5)
        (done,), (slow,) = first.tasks, second.tasks
        done.exits_at, slow.dies_after = it.world.now, 3
        yield lambda: it.record(job)["attempt"] == 2 or it.record(job)["outcome"]
        assert it.record(job)["attempts"][0]["outcome"] == "lost"
        it.user.cancel([job])

    play(script, workers=2)


def test_a_worker_whose_part_is_done_may_leave_without_harm_to_the_job(play):
    def script(it):
        job = yield from it.run_job(2, nnodes=2, ntasks=2)
        (done,) = it.workers[0].tasks
        done.exits_at = it.world.now
        yield lambda: not it.workers[0].tasks
        it.workers[0].leave()
        assert (yield from it.await_end(job))["outcome"] == "succeeded"

    play(script, workers=2)


@pytest.mark.parametrize("has_done_its_part", [False, True])
def test_a_new_broker_names_the_worker_that_left_a_job_under_the_last_one(play, has_done_its_part):
    def script(it):
        job = yield from it.run_job(2, nnodes=2, ntasks=2)
        leaver, other = it.workers
        (slow,) = other.tasks
        slow.dies_after = 3
        if has_done_its_part:
            (done,) = leaver.tasks
            done.exits_at = it.world.now
            yield lambda: not leaver.tasks
        name, rank = leaver.name, leaver.inventory.rank
        leaver.leave()
        yield lambda: leaver.inventory.rank != rank  # It has joined anew.
        assert it.record(job)["state"] not in states.ENDED
        yield from it.crash()
        record = yield from it.await_end(job)
        assert record["outcome"] == "lost"
        assert f"worker {name}" in record["reason"]

    play(script, workers=2)


def test_a_step_that_outlived_its_parent_is_killed_and_keeps_its_core_until_then(play):
    def script(it):
        parent = yield from it.run_job(1)
        step = yield from it.run_job(inf, jobid=parent)
        (worker,) = it.workers
        die_slowly(worker)
        worker.drop_link(outage=3)
        yield from it.submit(1)
        yield from it.await_end(step)

    play(script)


def test_a_prefetched_job_that_is_held_during_an_outage_is_recalled(play):
    def script(it):
        yield from it.submit(0.001, size=12)
        (worker,) = it.workers
        yield lambda: any(len(queue) > 1 for queue in worker.shell.start_requests.queues())
        (running,), ((_, prefetched, *_),) = worker.tasks, worker.shell.start_requests.queues()
        running.exits_at += 2
        worker.drop_link(outage=0.5)
        it.user.send("job.hold", jobs={"ids": str(prefetched)})
        yield from it.await_end(running.start_request.job)
        assert "held" in it.record(prefetched)["reason"]
        it.user.send("job.release", jobs={"all": True})

    play(script)


@pytest.mark.parametrize("has_a_retry_left", [False, True])
def test_removing_a_worker_that_is_cut_off_starts_no_attempt_beside_its_jobs(play, has_a_retry_left):
    def script(it):
        job = yield from it.run_job(inf, retries=int(has_a_retry_left))
        if has_a_retry_left:  # The worker takes a second attempt for the last.
            it.user.send("job.requeue", jobs={"ids": str(job)})
            yield lambda: it.record(job)["attempt"] == 2 and it.record(job)["state"] == "running"
        (busy,) = (each for each in it.workers if each.tasks)
        busy.drop_link(outage=40)
        if not has_a_retry_left:
            it.user.send("job.requeue", jobs={"ids": str(job)})
        yield lambda: it.state_of(busy) == "unreachable"
        busy.be_removed(force=True)
        yield from it.await_end(job)

    play(script, seeds=1, workers=2)


def test_a_worker_that_is_removed_as_rank_0_restarts_takes_no_job_from_the_tree_unseen(play):
    def script(it):
        job = yield from it.run_job(inf, nnodes=2, ntasks=2)
        it.workers[0].drop_link(outage=3)
        die_slowly(it.rank_0)
        yield from it.submit(1)
        yield from it.crash()
        it.workers[0].be_removed(force=True)
        yield from it.await_end(job)

    play(script, uses_rank_0=True)


def test_a_worker_that_is_to_finish_its_jobs_waits_for_one_that_is_locking_its_gpus(play):
    def script(it):
        job = yield from it.submit(1, gpus_per_task=1)
        (worker,) = it.workers
        yield lambda: worker.shell.gpu_locks
        worker.be_removed(force=False)
        yield lambda: it.state_of(worker) == "leaving"
        yield lambda: worker.tasks
        assert it.state_of(worker) == "leaving"
        assert (yield from it.await_end(job))["outcome"] == "succeeded"

    play(script, seeds=4)


def test_a_job_is_not_retried_while_a_connected_worker_s_shell_has_yet_to_speak(play):
    def script(it):
        job = yield from it.run_job(inf, requeue=True)
        (busy,) = (each for each in it.workers if each.tasks)
        busy.drop_link(outage=0.1)
        busy.shell.is_stuck = True
        until = it.world.now + 6
        yield lambda: it.world.now > until
        assert it.record(job)["attempt"] == 1
        busy.shell.is_stuck = False
        busy.drop_link(outage=0)
        it.user.cancel([job])

    play(script, seeds=1, workers=2)


@pytest.mark.parametrize("nnodes", [1, 2])
@pytest.mark.parametrize(
    ("causes", "attempts"),
    [([OUT_OF_TIME], 8), ([OUT_OF_TIME, "it got SIGTERM"], 9), (["it got SIGTERM"], LOSSES_PER_JOB)],
)
def test_the_planned_end_of_a_worker_counts_as_no_loss(play, monkeypatch, causes, attempts, nnodes):
    def script(it):
        job = yield from it.run_job(inf, nnodes=nnodes, ntasks=nnodes, requeue=True)
        for attempt, cause in enumerate(cycle(causes), 1):
            it.workers[0].leave(cause)
            yield lambda last=attempt: has_moved_on(it.record(job), last)
            if it.record(job)["state"] in states.ENDED:
                break
        assert (it.record(job)["attempt"], it.record(job)["outcome"]) == (attempts, "lost")

    def has_moved_on(record, last):
        return record["state"] in states.ENDED or (record["attempt"], record["state"]) == (
            last + 1,
            "running",
        )

    monkeypatch.setattr("lwj_broker.job.retries.ATTEMPTS_PER_JOB", 8)
    play(script, seeds=1, workers=nnodes)


def test_a_job_that_lost_its_part_on_rank_0_keeps_that_core_until_its_worker_returns(play):
    def script(it):
        lost = yield from it.run_job(inf, nnodes=2, ntasks=2)
        following = yield from it.submit(5)
        it.workers[0].drop_link(outage=2)
        yield from it.crash()
        it.rank_0.reboot()
        assert (yield from it.await_end(lost))["outcome"] == "lost"
        yield from it.await_end(following)

    play(script, uses_rank_0=True)


def test_a_step_gets_no_core_that_its_parent_gave_up_during_an_outage(play):
    def script(it):
        parent = yield from it.run_job(1)
        it.workers[0].drop_link(outage=3)
        step = yield from it.submit(inf, jobid=parent)
        following = yield from it.submit(1)
        yield from it.await_end(step)
        yield from it.await_end(following)

    play(script, seeds=10)


def test_a_step_whose_parent_has_ended_is_not_started_on_a_worker_that_returns(play):
    def script(it):
        parent = yield from it.run_job(inf, nnodes=2, ntasks=2)
        it.workers[0].drop_link(outage=5)
        step = yield from it.submit(inf, jobid=parent, nnodes=2, ntasks=2)
        yield lambda: len(it.rank_0.tasks) == 2
        (slow,) = (tasks for tasks in it.rank_0.tasks if tasks.parent)
        slow.dies_after = 6
        it.user.cancel([parent])
        yield from it.submit(1)
        yield from it.await_end(step)

    play(script, uses_rank_0=True)


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_step_keeps_its_core_through_a_restart_at_the_end_of_its_parent(play, is_committed):
    def script(it):
        parent = yield from it.run_job(1)
        yield from it.run_job(inf, jobid=parent)
        die_slowly(it.rank_0)
        yield from it.submit(1)
        yield from it.await_end(parent)
        yield lambda: not is_committed or any(tasks.is_interrupted for tasks in it.rank_0.tasks)
        yield from it.crash()

    play(script, workers=0, uses_rank_0=True)

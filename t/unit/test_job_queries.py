"""Selections, the overview and waits, on a real store with no processes."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from lwj import wire
from lwj.errors import LwjError
from lwj.job import outcome, states
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Request
from lwj_broker.job.feed import ChangeFeed
from lwj_broker.job.gates.holds import Holds
from lwj_broker.job.lifecycle import BadTransitionError, Lifecycle
from lwj_broker.job.model import Phase, Result
from lwj_broker.job.queries.changes import ChangeLog
from lwj_broker.job.queries.counts import Counts
from lwj_broker.job.queries.listings import Listings
from lwj_broker.job.queries.unreported import Unreported
from lwj_broker.job.queries.waits import Waits
from lwj_broker.job.queue import JobQueue
from lwj_broker.job.retries import RetryPolicy
from lwj_broker.job.selection import Selection
from lwj_broker.job.table import JobTable
from lwj_broker.storage.store import Store


class World:
    def __init__(self, folder):
        self.store = Store(str(folder))
        rounds = Rounds(self.store, pytest.fail)
        self.table, queue, self.feed = JobTable(self.store), JobQueue(rounds), ChangeFeed(rounds)
        queue.gates, queue.shells = (), Mock(reason=lambda job: None)
        self.lifecycle = Lifecycle(
            self.table, queue, self.feed, RetryPolicy(queue, 0, is_resumable=True), rounds
        )
        unreported = Unreported(is_wanted=False)
        self.waits = Waits(self.table, self.store, rounds, unreported)
        counts, self.log = Counts(self.store), ChangeLog()
        self.queries = Listings(self.table, queue, counts, unreported)
        self.feed.observers = counts.hear, self.waits.hear, self.log.hear

    def submit(self, count, **fields):
        self.lifecycle.add({"awaited": True, **fields}, Phase.QUEUED, range(count))
        self.feed.publish()

    def end(self, *ids, code=0):
        result = Result(outcome.FAILED if code else outcome.SUCCEEDED, code, states.COMPLETE)
        for job in map(self.table.get, ids):
            self.lifecycle.allocate(job, Phase.DISPATCHED)
            self.lifecycle.finish(job, result, 1.0, 1.0)
        self.feed.publish()

    def purge(self, *ids):
        for job_id in ids:
            self.lifecycle.purge(self.table.get(job_id))
        self.feed.publish()

    def wait(self, **selection):
        """The request, and a list that its reply will be put in."""
        replies = []
        peer = SimpleNamespace(
            held={}, send=lambda kind, _, body: kind == wire.REPLY and replies.append(body)
        )
        request = Request(peer, 1, "job.wait", {})
        self.waits.wait(request, selection)
        return request, replies

    def steps(self, action):
        """How much work SQLite does for it."""
        self.table.flush()
        steps = []
        self.store.read("SELECT 1").connection.set_progress_handler(lambda: steps.append(1), 1)
        action()
        self.store.read("SELECT 1").connection.set_progress_handler(None, 1)
        return len(steps)


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    yield world
    world.store.close()


def test_the_overview_reads_as_little_of_a_long_array_as_of_a_short_one(tmp_path_factory):
    def steps(count):
        world = World(tmp_path_factory.mktemp("store"))
        world.submit(count)
        world.submit(count)
        world.end(*range(1, count * 3 // 2))
        world.queries.overview(None)
        return world.steps(lambda: world.queries.overview(None))

    assert 0 < steps(4000) <= 2 * steps(4)


def test_a_walk_crosses_pages_and_ranges_in_either_direction(world):
    world.submit(1300)
    selection = Selection.parse({"ids": "2-700,702,800-1400"})
    ids = [*range(2, 701), 702, *range(800, 1301)]
    assert [job.id for job in selection.jobs(world.table)] == ids
    assert [job.id for job in selection.jobs(world.table, newest_first=True)] == ids[::-1]


@pytest.mark.parametrize("body", [{}, {"all": False}, {"id": "1"}, {"ids": "x"}, {"state": []}, {"name": 1}])
def test_a_bad_selection_never_means_every_job(body):
    with pytest.raises(LwjError):
        Selection.parse(body)


def test_a_range_may_have_purged_jobs_but_not_only_those(world):
    world.submit(3)
    world.end(1, 2, 3)
    world.purge(2)
    assert world.wait(ids="1-3")[1][0]["total"] == 2
    with pytest.raises(LwjError, match="no job 2"):
        world.wait(ids="2")


def test_a_wait_keeps_the_code_of_a_job_that_is_purged_meanwhile(world):
    world.submit(2)
    _, replies = world.wait(all=True)
    world.end(1, code=5)
    world.purge(1)
    assert replies == []
    world.end(2)
    assert [(reply["exit_code"], reply["failures"][0]["id"]) for reply in replies] == [(5, 1)]


def test_wait_all_takes_in_later_submissions_that_are_awaited(world):
    world.submit(1)
    _, replies = world.wait(all=True)
    world.submit(1)
    world.submit(1, awaited=False)
    world.end(1)
    assert replies == []
    world.end(2)
    assert [reply["total"] for reply in replies] == [2]


def test_waiters_are_independent_and_may_leave(world):
    world.submit(3, name="a")
    leaver, unanswered = world.wait(ids="1-3")
    _, by_name = world.wait(name="a")
    _, by_id = world.wait(ids="1,3")
    leaver.close()
    world.end(1, 3)
    world.end(2, code=1)
    assert (unanswered, by_name[0]["exit_code"], by_id[0]["exit_code"]) == ([], 1, 0)


def test_nothing_is_kept_of_a_purged_array(world):
    world.submit(2)
    world.end(1, 2)
    world.purge(1)
    assert world.queries.overview(None)["rows"][0]["array"]["succeeded"] == 2
    world.purge(2)
    assert world.queries.overview(None) == {"rows": [], "more": False}
    assert [world.store.read(f"SELECT * FROM {table}").fetchall() for table in ("counts", "unseen")] == [
        [],
        [],
    ]


@pytest.mark.parametrize("count", [1, 2, 3, 4, 99, 100, 101])
def test_an_array_gets_the_next_ids_in_the_order_of_its_indexes_even_after_a_purge(tmp_path, count):
    world = World(tmp_path)
    world.submit(3)
    world.end(2, 3)
    world.purge(2, 3)
    world.table.add({}, Phase.QUEUED, indexes=range(50, 50 + count))
    found = [(job.id, job.index) for job in world.table.select("WHERE id > 1 ORDER BY id")]
    assert found == [(4 + number, 50 + number) for number in range(count)]


def test_a_release_leaves_alone_a_job_that_ends_before_its_turn(world, monkeypatch):
    world.submit(2, hold=True)
    request = Request(SimpleNamespace(held={}, send=lambda *frame: None), 1, "job.release", {})
    turns = []
    monkeypatch.setattr("lwj_broker.job.bulk.SLICE_SECONDS", -1)
    Holds(world.lifecycle, SimpleNamespace(call_later=lambda _, turn: turns.append(turn))).release(
        request, {"all": True}
    )
    world.end(2)
    while turns:
        turns.pop()()
    assert [world.table.get(job_id).spec.is_held for job_id in (1, 2)] == [False, True]


def test_a_transition_that_is_not_in_the_table_changes_nothing(world):
    world.submit(1)
    world.end(1)
    job = world.table.get(1)
    with pytest.raises(BadTransitionError, match="job 1 cannot go from DONE to RUNNING"):
        world.lifecycle.start(job, Phase.RUNNING, 2.0, 2.0)
    assert (job.state, job.attempt.running_time) == (states.COMPLETE, None)


def test_a_cursor_gets_the_ids_that_changed_or_else_a_new_snapshot(world):
    start = world.log.changes(None)
    assert start["ids"] is None
    world.submit(1000)
    middle = world.log.changes(None, start["cursor"])
    world.end(7, 9)
    assert middle["ids"] == "1-1000"
    assert world.log.changes(None, middle["cursor"])["ids"] == "7,9"
    assert ChangeLog().changes(None, middle["cursor"])["ids"] is None
    for job_id in range(10, 400):
        world.end(job_id)
    assert world.log.changes(None, middle["cursor"])["ids"] is None

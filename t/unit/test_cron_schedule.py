"""Schedules and the rules of cron jobs, on a clock that the test sets."""

import json
from datetime import datetime
from itertools import count
from zoneinfo import ZoneInfo

import pytest

from lwj.errors import LwjError
from lwj_broker.cron.cron_job import CronJob
from lwj_broker.cron.schedule import parse
from lwj_broker.cron.scheduler import MOST_IN_A_TICK, CronScheduler

BERLIN = "Europe/Berlin"
NEVER = "R/2200-01-01T00:00:00Z/P1D"
DAY = 86400


def at(text):
    return datetime.fromisoformat(text).timestamp()


def times(schedule, number, *, zone=None, since="2020-01-01T00:00Z"):
    parsed = parse(schedule, zone, at(since))
    moments = [parsed.first(at(since))]
    while len(moments) < number:
        moments.append(parsed.after(moments[-1]))
    shown = (datetime.fromtimestamp(moment, ZoneInfo(zone or "UTC")) for moment in moments)
    return [moment.strftime("%y-%m-%d %H:%M%z").removesuffix("00") for moment in shown]


def test_a_month_end_survives_short_months():
    days = [time[:8] for time in times("R/2024-01-31T08:00:00Z/P1M", 4)]
    assert days == ["24-01-31", "24-02-29", "24-03-31", "24-04-30"]


def test_a_leap_day_comes_back():
    days = [time[:8] for time in times("R/2024-02-29T08:00:00Z/P1Y", 5)]
    assert days == ["24-02-29", "25-02-28", "26-02-28", "27-02-28", "28-02-29"]
    assert [time[:8] for time in times("0 0 29 2 *", 2)] == ["20-02-29", "24-02-29"]


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("R/2026-03-28T02:30:00Z/P1D", ["26-03-28 02:30+01", "26-03-29 03:30+02", "26-03-30 02:30+02"]),
        ("30 2 * * *", ["26-03-28 02:30+01", "26-03-29 03:00+02", "26-03-30 02:30+02"]),
        ("R/2026-03-28T12:00:00Z/PT24H", ["26-03-28 12:00+01", "26-03-29 13:00+02", "26-03-30 13:00+02"]),
    ],
)
def test_the_hour_that_spring_skips_skips_no_run(schedule, expected):
    assert times(schedule, 3, zone=BERLIN, since="2026-03-28T00:00Z") == expected


@pytest.mark.parametrize("schedule", ["R/2026-10-24T02:30:00Z/P1D", "30 2 * * *"])
def test_the_hour_that_autumn_repeats_doubles_no_run(schedule):
    expected = ["26-10-24 02:30+02", "26-10-25 02:30+02", "26-10-26 02:30+01"]
    assert times(schedule, 3, zone=BERLIN, since="2026-10-24T00:00Z") == expected
    in_second_pass = at("2026-10-25T02:10+01:00")
    assert parse(schedule, BERLIN, 0).after(in_second_pass) == at("2026-10-26T02:30+01:00")


def test_months_and_minutes_differ():
    assert times("R/2024-01-01T00:00:00Z/P10M", 2)[1] == "24-11-01 00:00+00"
    assert times("R/2024-01-01T00:00:00Z/PT10M", 2)[1] == "24-01-01 00:10+00"
    assert times("R/2024-01-01T00:00:00Z/P1Y2M3DT4H5M6S", 2)[1] == "25-03-04 04:05+00"


def test_a_start_is_listed_as_given_until_it_has_passed():
    schedule = parse(" R3/2024-01-31T08:00:00Z/P1D ", BERLIN, 0)
    assert schedule.text(3, schedule.first(0)) == "R3/2024-01-31T08:00:00Z/P1D"
    assert schedule.text(2, schedule.after(schedule.first(0))) == "R2/2024-02-01T08:00:00.000+01:00/P1D"


@pytest.mark.parametrize(
    "schedule",
    ["", "R", "R/x/P1D", "R//P", "R//PT0S", "R//P1X", "R-1//P1D", "R/1969-12-31T00:00:00Z/P1D", "* * *",
     "61 * * * *", "0 0 30 2 *", "R//P0.5M"],
)  # fmt: skip
def test_a_bad_schedule_is_refused(schedule):
    with pytest.raises(LwjError, match="bad schedule"):
        parse(schedule, None, 1e9)


class World:
    """A scheduler with a runner that only takes notes."""

    def __init__(self, disable_after=0):
        self.table = CronScheduler(self, retry_delay=60, disable_after=disable_after)
        self.ids = count(1)
        self.started = []
        self.waiting = set()

    def start(self, cron_job, run):
        self.started.append((cron_job.name, run.attempt))
        return next(self.ids)

    def is_waiting(self, job_id):
        return job_id in self.waiting

    def cancel(self, job_id):
        self.table.job_ended(job_id, 0, started=None, succeeded=None)

    def define(self, name, schedule=None, *, created=0, as_chronos=False, **rest):
        self.table.define(
            CronJob(name=name, schedule=schedule, created=created, **rest), as_chronos=as_chronos
        )
        return self.table.get(name)

    def tick(self, now):
        self.table.tick(now)
        started, self.started = self.started, []
        return started

    def end(self, name, now, succeeded=True):
        self.table.job_ended(self.table.get(name).runs[0].job, now, started=now, succeeded=succeeded)

    def run(self, name, now, succeeded=True):
        """Run it by hand to its end, and return what that starts."""
        self.table.trigger(name, now)
        self.started.clear()
        self.end(name, now, succeeded)
        return self.tick(now)

    def restart(self):
        stored = [json.dumps(cron_job.to_json()) for cron_job in self.table.cron_job.values()]
        self.table = CronScheduler(self, retry_delay=60, disable_after=0)
        for text in stored:
            self.table.restore(CronJob.from_json(json.loads(text)))


def test_r0_never_runs_and_rn_runs_n_times():
    world = World()
    world.define("never", "R0//PT10S")
    twice = world.define("twice", "R2//PT10S")
    for now in (0, 10):
        assert world.tick(now) == [("twice", 0)]
        world.end("twice", now + 1)
    assert world.tick(1000) == []
    assert (twice.success_count, twice.disabled) == (2, True)


def test_downtime_merges_missed_runs_and_a_restart_doubles_none():
    world = World()
    world.define("a", "R5//PT10S")
    assert world.tick(0) == [("a", 0)]
    world.restart()
    world.end("a", 1)
    assert world.tick(2) == []
    world.restart()
    assert world.tick(1005) == [("a", 0)]
    assert (world.table.get("a").due, world.table.get("a").remaining) == (1010, 3)


def test_a_due_run_waits_for_the_last_and_a_trigger_is_dropped():
    world = World()
    world.define("a", "R//PT10S")
    world.tick(0)
    assert world.table.trigger("a", 5) is None
    assert world.tick(25) == []
    world.end("a", 26)
    assert world.tick(26) == [("a", 0)]


def test_concurrent_runs_overlap_but_only_one_is_queued():
    world = World()
    world.define("a", "R//PT10S", concurrent=True)
    assert world.tick(0) == world.tick(10) == [("a", 0)]
    world.waiting.add(2)
    assert world.tick(20) == []


def test_only_the_last_failure_counts_and_then_there_are_no_retries():
    world = World(disable_after=2)
    cron_job = world.define("a", "R//PT1000S", retries=1)
    world.tick(0)
    world.end("a", 1, succeeded=False)
    assert (world.tick(60), cron_job.error_count) == ([], 0)
    assert world.tick(61) == [("a", 1)]
    world.end("a", 62, succeeded=False)
    assert (cron_job.error_count, cron_job.last_error, cron_job.disabled) == (1, 62, False)
    assert world.tick(1000) == [("a", 0)]
    world.end("a", 1001, succeeded=False)
    assert (cron_job.error_count, cron_job.disabled, world.tick(5000)) == (2, True, [])


def test_a_killed_run_is_neither_retried_nor_counted():
    world = World()
    cron_job = world.define("a", "R//PT1000S")
    world.tick(0)
    world.table.kill("a")
    assert (world.tick(999), cron_job.error_count, cron_job.success_count) == ([], 0, 0)


def test_a_child_needs_every_parent_since_it_last_started():
    world = World()
    world.define("a", "R//PT10S")
    world.define("b", "R1//PT10S", retries=0, soft_error=True)
    world.define("child", parents=["a", "b"])
    world.tick(0)
    world.end("a", 1)
    assert world.tick(1) == []
    world.end("b", 2, succeeded=False)
    assert world.tick(2) == [("child", 0)]
    world.end("child", 3)
    world.tick(10)
    world.end("a", 11)
    assert world.tick(11) == []


@pytest.fixture
def family():
    world = World()
    for parent in "ab":
        world.define(parent, NEVER, retries=0)
    world.define("child", parents=["a", "b"])
    assert world.run("a", 1) == []
    return world


def test_no_edit_restart_or_run_by_hand_makes_a_child_forget_a_parents_success(family):
    family.define("child", parents=["b", "a"], fields={"cmdline": ["other"]})
    family.define("a", NEVER, retries=5)
    family.restart()
    assert family.run("child", 2) == []
    assert family.run("b", 3) == [("child", 0)]


@pytest.mark.parametrize("succeeded", [False, None], ids=["failed", "cancelled"])
def test_only_a_parents_latest_run_counts(family, succeeded):
    assert family.run("a", 2, succeeded) == family.run("b", 3) == []
    assert family.run("a", 4) == [("child", 0)]


def test_a_child_waits_for_a_parent_that_runs_again(family):
    family.table.trigger("a", 2)
    assert family.run("b", 3) == []
    family.end("a", 4)
    assert family.tick(4) == [("child", 0)]


def test_a_child_that_loses_the_parent_that_it_waited_for_runs(family):
    family.table.remove("b")
    assert family.tick(2) == [("child", 0)]


@pytest.mark.parametrize(("has_started", "again"), [(True, [("child", 0)]), (False, [])])
def test_a_success_during_the_childs_run_is_not_lost(family, has_started, again):
    family.run("b", 2)
    if not has_started:
        family.waiting.add(family.table.get("child").runs[0].job)
    assert family.run("a", 3) == family.run("b", 4) == []
    family.end("child", 5)
    assert family.tick(5) == again


@pytest.mark.parametrize(
    ("edit", "due", "successes"),
    [
        ({}, 11 * DAY, 1),
        ({"environ": "other"}, 11 * DAY, 1),
        ({"as_chronos": True}, 11 * DAY, 0),
        ({"fields": {"cmdline": ["other"]}}, 11 * DAY, 0),
        ({"schedule": "R/1970-01-01T01:00:00Z/P1D"}, 11 * DAY + 3600, 0),
    ],
)
def test_defining_again_runs_nothing_off_its_schedule(edit, due, successes):
    world, noon = World(), 10.5 * DAY
    daily = {"schedule": "R/1970-01-01T00:00:00Z/P1D", "created": noon}
    world.define("a", **daily)
    assert world.tick(noon) == [("a", 0)]
    world.end("a", noon)
    cron_job = world.define("a", **daily | edit)
    assert (world.tick(noon), cron_job.due, cron_job.success_count) == ([], due, successes)


@pytest.mark.parametrize(
    ("edit", "runs"), [({}, 0), ({"as_chronos": True}, 1), ({"fields": {"cmdline": ["other"]}}, 1)]
)
def test_a_schedule_that_is_used_up_begins_again_only_when_changed_or_posted(edit, runs):
    world = World()
    world.define("a", "R1//P1D")
    world.tick(0)
    world.end("a", 1)
    world.define("a", "R1//P1D", created=5, **edit)
    assert len(world.tick(5)) == runs


def test_replacing_enables_a_job_that_failed_too_often_from_its_next_time():
    world = World(disable_after=1)
    world.define("a", "R//PT10S", retries=0)
    world.tick(0)
    world.end("a", 1, succeeded=False)
    world.define("a", "R//PT10S", retries=0, created=95)
    assert (world.tick(95), world.tick(100)) == ([], [("a", 0)])


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("schedule", "back", "due"),
    [
        ("R//PT2S", DAY, 9 * DAY + 2),
        ("* * * * *", 3600, 10 * DAY - 3540),
        ("R/1970-01-01T00:00:00Z/P1D", DAY / 2, 10 * DAY),
        ("R/1970-01-01T00:00:00Z/P1D", 3600, 11 * DAY),
        ("* * * * *", 1, 10 * DAY + 60),
    ],
)
def test_a_schedule_goes_on_after_the_clock_was_ahead_but_a_small_step_repeats_nothing(
    schedule, back, due, restarts
):
    world = World()
    world.define("a", schedule, created=10 * DAY - 1)
    assert world.tick(10 * DAY) == [("a", 0)]
    world.end("a", 10 * DAY)
    if restarts:
        world.restart()
    assert world.tick(10 * DAY - back) == []
    assert world.table.next_alarm() == due


def test_a_retry_goes_on_after_the_clock_was_ahead():
    world = World()
    world.define("a", NEVER)
    world.run("a", DAY, succeeded=False)
    assert (world.tick(0), world.tick(60)) == ([], [("a", 1)])


def test_children_inherit_from_a_removed_parent():
    world = World()
    world.define("a", "R/1970-01-01T00:01:00Z/PT10S")
    world.define("b", parents=["a"])
    last = world.define("c", parents=["b"])
    world.table.remove("b")
    assert last.parents == ["a"]
    world.table.remove("a")
    assert world.tick(60) == [("c", 0)]


@pytest.mark.parametrize(
    ("parents", "cause"), [(["b"], "cycle"), (["a"], "cycle"), (["x"], "'x'"), ([], "either")]
)
def test_bad_parents_change_nothing(parents, cause):
    world = World()
    first = world.define("a", "R//PT10S")
    world.define("b", parents=["a"])
    with pytest.raises(LwjError, match=cause):
        world.define("a", parents=parents)
    assert world.table.get("a") is first


def test_only_a_time_that_still_counts_wakes_the_clock():
    world = World()
    world.define("a", "R/1970-01-01T00:01:00Z/P1D")
    world.define("a", "R/1970-01-01T00:02:00Z/P1D")
    assert world.table.next_alarm() == 120
    world.table.trigger("a", 1)
    assert world.table.next_alarm() is None
    world.end("a", 2, succeeded=False)
    assert world.table.next_alarm() == 62
    world.table.remove("a")
    assert world.table.next_alarm() is None


def test_a_tick_does_a_bounded_amount_and_the_next_ones_the_rest():
    world = World()
    for number in range(MOST_IN_A_TICK + 1):
        world.define(f"job{number}", "R//P1D")
    assert [len(world.tick(0)) for _ in range(3)] == [MOST_IN_A_TICK, 1, 0]

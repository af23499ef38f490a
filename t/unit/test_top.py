"""`lwj top`, driven by textual's pilot against a real instance."""

import asyncio
import json
import os
import subprocess
import time
from unittest import mock

import pytest
from textual.widgets import Label

from lwj.client import DisconnectedError, connect
from lwj.output import spool
from lwj_cmd.top import feed, lines, tail
from lwj_cmd.top.app import Top
from lwj_cmd.top.widgets import Question

LWJ_START = ["--cores", "4", "--gpus", "2"]
TIMEOUT = 120
SLEEP = "sleep", "3600"


def lwj(*words):
    return subprocess.check_output(["lwj", *words], text=True).strip()


def info(job_id):
    return json.loads(lwj("info", "--json", str(job_id)))


@pytest.fixture(autouse=True)
def no_open_jobs(instance):
    yield
    lwj("cancel", "--all")
    subprocess.run(["lwj", "wait", "--all"], capture_output=True, check=False)


@pytest.fixture
def own_instance(no_open_jobs, start_instance):
    with mock.patch.dict(os.environ, FLUX_URI=start_instance(*LWJ_START)):
        yield


class User:
    def __init__(self, pilot):
        self.app, self.press = pilot.app, pilot.press

    def pane(self, name):
        pane = self.app.screen_stack[0].query_one(name)
        return "\n".join(" ".join(pane.render_line(y).text.split()) for y in range(pane.size.height))

    async def until(self, holds):
        deadline = time.monotonic() + TIMEOUT
        while not holds():
            assert time.monotonic() < deadline, self.pane("#jobs") + self.pane("#output")
            await asyncio.sleep(0.05)

    async def sees(self, name, text):
        await self.until(lambda: text in self.pane(name))

    async def cancels(self, answer):
        """Returns the question."""
        await self.press("c")
        await self.until(lambda: isinstance(self.app.screen, Question) and self.app.screen.query(Label))
        question = str(self.app.screen.query_one(Label).render())
        await self.press(answer)
        await self.until(lambda: not isinstance(self.app.screen, Question))
        return question

    async def goes_to(self, ids):
        await self.sees("#jobs", f"{ids} ○")
        await self.press("home")
        for _ in range(20):
            if self.app.selected.ids == ids:
                return
            await self.press("down")
        pytest.fail(f"no row {ids}")


def drive(story, size=(130, 40)):
    async def run():
        with connect() as client:
            async with Top(client).run_test(size=size) as pilot:
                await story(User(pilot))
            return pilot.app

    return asyncio.run(run())


def test_keys_do_no_harm_without_jobs(own_instance):
    async def story(user):
        await user.sees("#jobs", "No jobs yet")
        await user.sees("#gpus", "0% free")
        await user.press("down", "end", "c", "h", "+", "enter", "tab", "q")

    assert drive(story, size=(60, 20)).return_code == 0


def test_gpus_queue_and_output_show_users_text_as_it_is():
    script = r"printf '[red]a[/red] \033[31mb\033[0m \007\377\n1%%\r99%%\n'; exec sleep 3600"
    running = lwj("submit", "-g", "0.5", "-J", "[b]x[/]\033", "sh", "-c", script)
    waiting = lwj("submit", "-g", "2", "-J", "[/oops]", "true")

    async def story(user):
        await user.sees("#jobs", f"▌{running} ● running")
        await user.sees("#gpus", f"50% {running} [b]x[/]\\x1b")
        await user.sees("#jobs", f"{waiting} ○ submitted 2 1 - 0 - [/oops] needs 2 GPUs")
        await user.sees("#output", "\n[red]a[/red] b \\x07\ufffd\n99%\n")
        await user.goes_to(waiting)
        await user.sees("#output", "$ true\nneeds 2 GPUs")
        assert f"Cancel job {waiting} ([/oops])?" in await user.cancels("n")

    drive(story)


def test_keys_hold_reorder_and_cancel_the_job_under_the_cursor():
    running, first, second = (lwj("submit", "-g", "2", *SLEEP) for _ in range(3))

    async def story(user):
        await user.sees("#jobs", f"{running} ● running")
        await user.goes_to(second)
        await user.press("+", "+", "+", "-", "h")
        await user.sees("#jobs", f"\n▌{second} ○ held 2 1 - 2 ")
        assert user.pane("#jobs").index(f"▌{second} ") < user.pane("#jobs").index(f"\n{first} ")
        await user.press("h")
        await user.sees("#jobs", f"▌{second} ○ submitted")
        await user.cancels("n")
        await user.press("home")
        await user.cancels("y")
        await user.sees("#jobs", f"{second} ● running")

    drive(story)
    assert [info(job)["state"] for job in (running, first)] == ["complete", "submitted"]


def test_an_array_is_one_row_that_opens():
    command = ("env", "SEED={{index}}", *SLEEP)
    first, last = map(int, lwj("submit", "-g", "2", "-J", "sweep", "--array", "0-4", *command).split("-"))

    async def story(user):
        await user.sees("#jobs", f"{first} ● running")
        await user.goes_to(f"{first + 1}-{last}")
        await user.press("h")
        await user.sees("#jobs", "○ held 2 1 - 0 - ▸ 4 x sweep")
        await user.press("enter")
        await user.sees("#jobs", f"▌{first + 1} ○ held")
        await user.sees("#output", "$ env SEED=1 ")
        await user.press("down", "enter")
        await user.sees("#jobs", f"▌{first + 1}-{last} ")

    drive(story)
    assert [info(job)["hold"] for job in range(first, last + 1)] == [False, True, True, True, True]


def test_a_snapshot_of_100_000_jobs_is_small(own_instance):
    lwj("submit", "--hold", "--array", "1-100000", "true")
    with connect() as client:
        folded, opened = feed.snapshot(client, None), feed.snapshot(client, 1)
    assert [str(row) for row in folded.rows] == ["100000 waiting jobs of 1-100000"]
    assert lines.left_out(folded) == ""
    assert len(opened.rows) == 500
    assert lines.left_out(opened).startswith("99,500 more")


def test_it_ends_with_its_instance(own_instance):
    async def story(user):
        await user.sees("#jobs", "No jobs yet")
        lwj("stop")
        await user.until(lambda: user.app.return_value)

    assert isinstance(drive(story).return_value, DisconnectedError)


def test_only_the_end_of_long_output_is_kept():
    job = int(lwj("submit", "--wait", "seq", "300000"))
    end = tail.Tail(os.environ["FLUX_URI"], job)
    assert end.lines() == [str(number) for number in range(299_001, 300_001)]
    end.write(spool.STDOUT, 0, b"half")
    end.write(spool.STDERR, 0, b"other\n")
    assert end.lines()[-2:] == ["half", "other"]
    end.close()


def test_a_gpu_shows_allocated_and_used_memory_and_a_foreign_process():
    gpu = {"name": "0", "model": "T4", "memory": 16 << 30, "used_memory": 6 << 30, "booked": 0.25}
    gpu |= {"jobs": [7], "state": "booked", "reason": "in use by ann"}
    gpu |= {"utilization": 0, "idle_jobs": [7], "foreign_process": None}
    seen = feed.Snapshot([{"rank": 0, "state": "up", "reason": None, "gpus": [gpu]}], [], {}, [])
    _, line = lines.gpus(seen, 80)
    shown = "0 T4 ━━────── 4G/16G ━━━───── 6G 0% 7 in use by ann; left idle by job 7"
    assert " ".join(line.plain.split()) == shown


def test_it_needs_a_terminal():
    ran = subprocess.run(["lwj", "top"], capture_output=True, text=True, check=False)
    assert ran.returncode == 1
    assert "needs a terminal; use lwj jobs" in ran.stderr


def worker(number, state="up", reason=None):
    gpu = {"model": None, "memory": None, "used_memory": None, "jobs": [], "state": "free", "reason": None}
    gpu |= {"utilization": None, "idle_jobs": [], "foreign_process": None}
    gpus = [gpu | {"name": str(index), "booked": int(index < 2)} for index in range(8)]
    sizes = {"cores": 4, "free_cores": 3, "mem": 1 << 30, "free_mem": 0, "gpus": gpus}
    return {"rank": number, "name": f"w{number}", "state": state, "reason": reason, "end_time": None, **sizes}


def test_gpus_bear_their_workers_name_until_there_are_too_many_to_list():
    assert lines.gpus(feed.Snapshot([worker(1)], [], {}, []), 80)[1].plain.startswith("w1/0 ")
    away = worker(200, "unreachable", "it is out of reach")
    seen = feed.Snapshot([worker(number) for number in range(1, 200)], [], {}, [], [away])
    _, first, second, *others = (" ".join(line.plain.split()) for line in lines.workers(seen, 80))
    assert (first, second) == ("w200 unreachable - - - it is out of reach", "w1 up ━──── 1/4 ━──── 2/8 -")
    assert len(others) == 198
    assert not lines.gpus(seen, 80)


def test_the_summary_says_when_no_node_runs_jobs():
    counts = {"running": 0, "waiting": 1, "ended": 0}
    seen = feed.Snapshot([], [], counts, [], [worker(0, "standby") | {"name": None}])
    assert lines.summary(seen, 80).plain.endswith("no node runs jobs now")

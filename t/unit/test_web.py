"""Each view and action of `lwj web`, in a real headless Chromium."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from browser import CHROMIUM, chromium, lwj_web
from playwright.sync_api import expect

pytestmark = pytest.mark.skipif(
    not CHROMIUM and os.environ.get("TEST_ENGINES") != "required", reason="chromium is not on PATH"
)

LWJ_START = ["--cores", "4", "--gpus", "2"]
PATIENCE_MS = 1000 * int(os.environ.get("TEST_PATIENCE", 120))
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
HARMLESS = re.compile("Failed to load resource|Canvas2D: Multiple readback")  # Tests bring these about.
PHONE = {"width": 360, "height": 740}

expect.set_options(timeout=PATIENCE_MS)


def lwj(*words, **environ):
    command = ["lwj", *map(str, words)]
    return subprocess.check_output(command, text=True, env=os.environ | environ).strip()


def run_to_end(*words):
    """The ids of jobs that may fail."""
    ids = lwj("submit", *words)
    subprocess.run(["lwj", "wait", ids], capture_output=True)
    return ids


def info(job_id):
    return json.loads(lwj("info", "--json", job_id))


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def server(instance):
    with lwj_web() as running:
        yield running


@contextmanager
def watched_page(browser):
    """A page that may raise no error, break no rule of its policy, and ask no other host for anything."""
    faults = []
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", faults.append)
        page.on("console", lambda said: HARMLESS.match(said.text) or faults.append(said.text))
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
        yield page
    assert faults == []


@pytest.fixture
def page(browser, instance):
    with watched_page(browser) as watched:
        yield watched
    lwj("cancel", "--all", FLUX_URI=instance)
    subprocess.run(["lwj", "wait", "--all"], capture_output=True, env=os.environ | {"FLUX_URI": instance})


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def settle(page):
    """The page may show an action's effect before its reply has come, and takes no other until then."""
    expect(page.locator("[aria-label=Actions][aria-busy=true]")).to_have_count(0)


def press(page, name):
    settle(page)
    page.get_by_role("button", name=name, exact=True).click()


def column(page, place):
    return page.locator(f"tbody td:nth-child({place})")


def status(page):
    return page.locator(".heading .badge")


def test_the_token_leaves_the_address_and_is_no_cookie(page, server):
    page.goto(f"{server.url}/jobs")
    expect(page.get_by_text("This page needs its link")).to_be_visible()
    page.goto(server.link_to("/jobs"))  # Only the fragment changes, so the page is not loaded again.
    expect(page.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()
    assert page.url == f"{server.url}/jobs"

    with page.expect_request("**/v1/events") as stream:
        page.reload()
    assert stream.value.headers["authorization"] == f"Bearer {server.token}"
    assert page.context.cookies() == []


def test_empty_and_wrong_addresses_say_so(page, start_instance):
    with lwj_web(FLUX_URI=start_instance("--cores", "1")) as empty:
        for path, said in {
            "/": "No jobs yet",
            "/timeline": "Nothing has run yet",
            "/jobs": "No jobs yet",
            "/jobs?search=x": "No job matches",
            "/jobs?state=asleep": "state takes one of",
            "/jobs/7": "there is no job 7",
            "/sweeps/7": "there is no job 7",
            "/nowhere": "There is no such page",
        }.items():
            page.goto(empty.link_to(path))
            expect(page.locator("main")).to_contain_text(said)


def test_the_overview_follows_gpus_sweeps_and_reasons(page, server):
    page.goto(server.link)
    expect(page.get_by_role("group", name="GPU 0")).to_contain_text("free")
    lwj("submit", "-J", "half", "-g", "0.5", "sleep", "600")
    lwj("submit", "-J", "large", "-g", "2", "--priority", "-1", "true")
    lwj("submit", "-J", "slow", "-g", "1", "--array", "0-3", "sh", "-c", "exec sleep $(({{index}} * 600))")
    expect(page.get_by_role("group", name="GPU 0")).to_contain_text(re.compile("50%.*half"))
    expect(page.get_by_role("group", name="GPU 1")).to_contain_text(re.compile(r"100%.*slow \[1\]"))
    expect(card(page, "Sweeps")).to_contain_text(re.compile("1 succeeded1 running2 waitingabout .* left"))
    expect(card(page, "Waiting")).to_contain_text(re.compile("large.*GPUs.*slow 2 jobs"))
    expect(page).to_have_title("2 running, 3 waiting · lwj")

    page.get_by_role("group", name="GPU 0").get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("half")
    page.go_back()
    card(page, "Sweeps").get_by_role("link", name="2 waiting").click()
    expect(column(page, 3)).to_have_text(["slow [3]", "slow [2]"])


@pytest.mark.skipif(not shutil.which("cc"), reason="the stand-in for NVML needs a C compiler")
def test_what_the_driver_measures_and_a_preemption_are_shown(page, start_instance, tmp_path, monkeypatch):
    source = Path(__file__).parents[1] / "fake_nvml.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tmp_path / "libnvidia-ml.so.1"], check=True)
    (tmp_path / "gpus").write_text("80 0 H100\n")
    monkeypatch.delenv("LWJ_HIDE_GPU_DRIVER")
    monkeypatch.setenv("FAKE_NVML", str(tmp_path))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("FLUX_URI", start_instance("--cores", "2"))
    train = f"cd {tmp_path}; echo 73 >0.util; echo 30720 >0.used; echo $$ 30720 73 >0.pids; exec sleep 600"
    lwj("submit", "-J", "train", "-g", "1", "--preemptible", "sh", "-c", train)
    with lwj_web() as web:
        page.goto(web.link)
        gpu = page.get_by_role("group", name="GPU 0")
        expect(gpu).to_contain_text("H100Reserved80G / 80GUsed30G / 80GBusy73%train")
        expect(page.locator(".tiles")).to_contain_text("1 of 1, 73% busy")
        gpu.get_by_role("link").click()
        expect(card(page, "Usage")).to_contain_text(re.compile(r"GPUs busy\d+%Peak GPU memory30G"))
        lwj("submit", "-g", "1", "--priority", "5", "sleep", "600")
        expect(column(page, 2)).to_have_text(["preempted"])
    lwj("stop", "--force")


def test_the_overview_shows_allocations_that_are_coming(page, start_instance, tmp_path, monkeypatch):
    """These stand-ins for Slurm's commands keep every allocation waiting."""
    scripts = {
        "sbatch": f"echo 77; echo '77|PENDING|1|gpu|Priority|' >{tmp_path}/queue",
        "squeue": f"cat {tmp_path}/queue",
        "scancel": f"sed -i s/PENDING/CANCELLED/ {tmp_path}/queue",
        "scontrol": "",
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    there = {"FLUX_URI": start_instance("--cores", "1")}
    lwj("workers", "add", "--on", "slurm", "--cores", "4", "-T", "1h", "--max", "1", "--no-check", **there)
    lwj("submit", "-c", "4", "true", **there)
    with lwj_web(**there) as web:
        page.goto(web.link)
        expect(card(page, "Workers")).to_contain_text(
            re.compile("slurm, 0 of 1 worker.*Allocation 77 asked for")
        )


def test_the_timeline_zooms_and_opens_jobs(page, start_instance):
    there = {"FLUX_URI": start_instance("--cores", "2", "--gpus", "2")}
    lwj("submit", "-J", "long", "-g", "1", "sleep", "600", **there)
    with lwj_web(**there) as web:
        page.goto(web.link_to("/timeline"))
        expect(page.locator(".lanes li")).to_have_text(["GPU 00% idle", "GPU 1100% idle"])
        area = page.locator(".u-over")
        width = area.bounding_box()["width"]

        def colour_of_lane(place):
            read = "(canvas, y) => [...canvas.getContext('2d').getImageData(canvas.width - 9, y, 1, 1).data]"
            return page.locator("canvas").evaluate(read, 30 + 36 * place + 8)

        held, idle = colour_of_lane(0), colour_of_lane(1)
        assert held != idle
        assert idle[0] > idle[2]  # Amber.

        lwj("requeue", "1", **there)
        chart = page.get_by_role("application")

        def choose_last_bar():
            chart.press("ArrowRight")
            return "attempt 2" in page.locator("#readout").inner_text()

        assert any(choose_last_bar() or page.wait_for_timeout(100) for _ in range(PATIENCE_MS // 100))
        chart.press("ArrowLeft")
        expect(page.locator("#readout")).to_contain_text("Job 1: long")

        chart.press("+")
        expect(page).to_have_url(re.compile(r"\?length=[\d.]+$"))
        area.drag_to(area, source_position={"x": 50, "y": 50}, target_position={"x": 300, "y": 50})
        expect(page).to_have_url(re.compile(r"\?length=[\d.]+&to=[\d.]+$"))
        press(page, "Show all")
        page.get_by_label("Lanes").select_option("cores")
        expect(page.locator(".lanes strong")).to_have_text(["core 0", "core 1"])
        page.get_by_label("Lanes").select_option("GPUs")

        area.click(position={"x": 2, "y": 18})
        expect(page).to_have_url(f"{web.url}/jobs/1")
        page.go_back()
        area.click(position={"x": width / 2, "y": 54})  # An idle gap.
        chart.press("ArrowDown")
        chart.press("Enter")
        expect(column(page, 1)).to_have_text(["1", "2"])  # Its attempts.


def test_the_timeline_has_each_node_and_loads_earlier_jobs(page, start_instance):
    there = {"FLUX_URI": start_instance("--size", "2", "--cores", "2")}
    lwj("submit", "--wait", "--array", "1-1010", "true", **there)
    with lwj_web(**there) as web:
        page.goto(web.link_to("/timeline"))
        expect(page.locator(".lanes li")).to_have_count(4)
        press(page, "Load earlier jobs")
        expect(page.get_by_text("are not loaded")).to_have_count(0)
        page.get_by_label("Node").select_option("1")
        expect(page.locator(".lanes strong")).to_have_text(["core 0", "core 1"])


def test_jobs_are_searched_filtered_sorted_and_paged(page, server):
    first = int(lwj("submit", "--hold", "-J", "many", "--array", "1-120", "true").partition("-")[0])
    failed = run_to_end("-J", "aardvark", "sh", "-c", "exit 3 # Needle")
    page.goto(server.link_to("/jobs"))
    expect(column(page, 2).first).to_have_text(failed)
    for _ in range(2):
        start = int(column(page, 2).first.inner_text())
        page.get_by_role("link", name="Next").click()
        expect(column(page, 2).first).to_have_text(str(start - 50))
    page.get_by_role("link", name="Previous").click()
    page.reload()
    expect(column(page, 2).first).to_have_text(str(first + 70))

    page.keyboard.press("/")
    page.keyboard.type("needle")
    expect(column(page, 2)).to_have_text([failed])
    page.get_by_label("Search").fill("")
    page.get_by_label("State").select_option("waiting")
    expect(column(page, 4)).to_have_text(["held"] * 50)
    page.get_by_label("State").select_option("any")
    page.get_by_role("link", name="Exit").click()
    page.get_by_role("link", name="Exit").click()
    expect(page).to_have_url(f"{server.url}/jobs?sort=-exit_code")
    page.goto(f"{server.url}/jobs?ids={first}-{failed}&sort=name")
    expect(column(page, 3).first).to_have_text("aardvark")


def test_a_log_is_live_with_colours_and_progress_bars(page, server, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    job_id = lwj("submit", "-J", "talker", "cat", tmp_path / "pipe")
    page.goto(server.link_to(f"/jobs/{job_id}"))
    log = page.get_by_role("region", name="Output")
    expect(card(page, "Command")).to_contain_text(f"cat {tmp_path}/pipe")
    expect(log).to_have_text("No output yet")
    with open(tmp_path / "pipe", "wb", buffering=0) as pipe:
        pipe.write(b"\x1b[31mred\x1b[0m \x1b[38;2;1;2;3mexact\x1b[0m\nepoch 1\n 10% \xe2\x96")
        expect(log).to_contain_text("10%")
        expect(log.get_by_text("red")).to_have_css("color", "rgb(247, 118, 142)")
        expect(log.get_by_text("exact")).to_have_css("color", "rgb(1, 2, 3)")
        pipe.write(b"\x88")  # The rest of a character.
        expect(log).to_contain_text("10% █")
        pipe.write(b"\r 50% half\x1b[A\r\x1b[2Kepoch 2\n\r100%\x1b[K\n")
    expect(status(page)).to_have_text("succeeded")
    expect(log).to_contain_text("100%")
    assert log.inner_text() == "red exact\nepoch 2\n100%"
    expect(card(page, "History")).to_contain_text(re.compile("submitted.*started.*succeeded"))
    expect(card(page, "Usage")).to_contain_text("CPU time")


def test_a_long_log_shows_its_end_and_downloads_whole(page, server):
    job_id = run_to_end("seq", "200000")
    page.goto(server.link_to(f"/jobs/{job_id}"))
    expect(card(page, "Log")).to_contain_text(re.compile("Only the end is shown.*199999.200000$", re.DOTALL))
    with page.expect_download() as saved:
        press(page, "Download")
    assert saved.value.path().read_text().split() == [str(number) for number in range(1, 200001)]


def test_a_batch_job_shows_its_script_and_where_its_output_goes(page, server, tmp_path):
    (script := tmp_path / "job.sh").write_text("#!/bin/sh\n#SBATCH -o /dev/null\necho ran\n")
    page.goto(server.link_to(f"/jobs/{lwj('slurm', 'sbatch', '--parsable', '--wait', str(script))}"))
    expect(card(page, "Command")).to_have_text(f"Command{script}")
    expect(card(page, "Log")).to_contain_text("Its output goes to /dev/null")


def test_each_action_on_one_job(page, server):
    blocker = lwj("submit", "-g", "2", "sleep", "600")
    job_id = lwj("submit", "-g", "1", "sleep", "600")
    page.goto(server.link_to(f"/jobs/{job_id}"))
    press(page, "Hold")
    expect(status(page)).to_have_text("held")
    press(page, "Priority")
    page.get_by_role("spinbutton").fill("9000000")
    page.keyboard.press("Enter")
    expect(page.locator(".notice")).to_contain_text("priority takes a whole number from")
    press(page, "Priority")
    page.get_by_role("spinbutton").fill("7")
    page.keyboard.press("Enter")
    expect(card(page, "Request")).to_contain_text("Priority7")
    press(page, "Release")
    expect(status(page)).to_have_text("waiting")
    lwj("cancel", blocker)
    expect(status(page)).to_have_text("running")

    for action, key in (("Requeue", "Escape"), ("Cancel", "Enter")):
        press(page, action)
        expect(page.get_by_role("dialog")).to_contain_text(f"{action} job {job_id}?")
        page.keyboard.press(key)
        expect(page.get_by_role("dialog")).to_have_count(0)
    press(page, "Requeue")
    press(page, "Yes, requeue")
    expect(column(page, 1)).to_have_text(["1", "2"])
    press(page, "Cancel")
    press(page, "Yes, cancel")
    expect(status(page)).to_have_text("cancelled")
    assert len(info(job_id)["attempts"]) == 2

    press(page, "Rerun")
    page.locator(".notice").get_by_role("link").click()
    expect(status(page)).to_have_text("running")
    assert page.url == f"{server.url}/jobs/{info(job_id)['rerun_as']}"


def test_actions_on_a_selection(page, server):
    ids = lwj("submit", "--hold", "-J", "chosen", "--array", "1-60", "sh", "-c", "exit $(({{index}} == 60))")
    last = int(ids.partition("-")[2])
    bystander = lwj("submit", "--hold", "true")
    page.goto(server.link_to("/jobs?name=chosen"))
    for job_id in (last, last - 1):
        page.get_by_label(f"Select job {job_id}").press("Space")
    press(page, "Release")
    expect(column(page, 4)).to_have_text(["failed", "succeeded", *["held"] * 48])

    settle(page)
    page.get_by_label("Select this page").check()
    press(page, "Select all that match")
    press(page, "Cancel")
    press(page, "Yes, cancel")
    expect(page.locator(".notice")).to_contain_text("Cancelled 58 jobs")
    assert info(bystander)["outcome"] is None

    settle(page)
    page.get_by_label("Select this page").check()
    press(page, "Rerun failed")
    expect(page.locator(".notice")).to_contain_text(f"Queued again as {int(bystander) + 1}")
    assert info(last)["rerun_as"] == int(bystander) + 1


def test_a_sweep_has_a_table_a_plot_and_a_csv(page, server, tmp_path):
    fails_once = f"[ {{{{lr}}}} != 1 ] || ! mkdir {tmp_path}/{{{{opt}}}} || exit 1"
    script = f"{fails_once}; lwj report loss={{{{lr}}}} note=@sum"
    ids = run_to_end("-J", "tune", "--grid", "lr=0.1,1e-3,1", "--grid", "opt=sgd,adam", "sh", "-c", script)
    first = int(ids.partition("-")[0])
    page.goto(server.link_to(f"/sweeps/{first}"))
    expect(page.locator("th")).to_have_text(["ID", "lr", "opt", "loss", "note", "Outcome", "Time"])
    expect(page.get_by_role("img", name="loss against lr, for 4 jobs")).to_be_visible()

    page.get_by_role("link", name="loss").click()
    expect(column(page, 4)).to_have_text(["0.001", "0.001", "0.1", "0.1", "–", "–"])  # noqa: RUF001
    press(page, "Rerun failed")
    page.get_by_role("link", name="loss").click()
    expect(column(page, 4)).to_have_text(["1", "1", "0.1", "0.1", "0.001", "0.001"])
    with page.expect_download() as saved:
        press(page, "Export CSV")
    rows = list(csv.DictReader(saved.value.path().read_text().splitlines()))
    assert [(float(row["loss"]), row["note"]) for row in rows[::2]] == [(n, "'@sum") for n in (1, 0.1, 0.001)]

    page.get_by_label("Against", exact=True).select_option("opt")
    page.reload()
    expect(page.get_by_role("img", name="loss against opt, for 6 jobs")).to_be_visible()
    box = page.locator(".u-over").bounding_box()
    page.locator(".u-over").click(position={"x": 0.055 * box["width"], "y": 0.945 * box["height"]})
    expect(card(page, "Parameters")).to_contain_text("lr1e-3optadam")
    expect(card(page, "Command")).to_contain_text("loss=1e-3")


def test_markup_stays_text_and_every_view_fits_a_phone(page, server):
    link = r"\033]8;;javascript:alert(1)\007link"
    script = f'echo "$0"; printf "{link}"; lwj report note="$0" n=1; exec sleep 600'
    name = MARKUP + "\N{RIGHT-TO-LEFT OVERRIDE}" + "w" * 100
    ids = lwj("submit", "-J", name, "-g", "1", "--grid", f"p={MARKUP},2,3", "sh", "-c", script, "{{p}}")
    first = ids.partition("-")[0]
    page.set_viewport_size(PHONE)

    def check(place, text=MARKUP):
        expect(place.first).to_contain_text(text)
        expect(page.locator("main :is(img, b, script), [href^=javascript]")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

    page.goto(server.link)
    check(page.get_by_role("group", name="GPU 0"), f"{MARKUP}\\u202e")
    page.goto(f"{server.url}/jobs?ids={first}")
    check(column(page, 3))
    page.goto(f"{server.url}/jobs/{first}")
    for title in ("Log", "Command", "Parameters"):
        check(card(page, title))
    page.goto(f"{server.url}/sweeps/{first}")
    check(column(page, 4))
    page.goto(f"{server.url}/timeline")
    page.get_by_role("application").press("ArrowDown")
    check(page.locator("#readout"))


def test_the_theme_follows_the_system(page, server):
    page.goto(server.link)
    for scheme, ground in (("dark", "rgb(17, 19, 26)"), ("light", "rgb(244, 245, 248)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", ground)


def test_a_read_only_link_can_only_look(page):
    job_id = lwj("submit", "--hold", "true")
    with lwj_web("--read-only") as web:
        page.goto(web.link_to(f"/jobs/{job_id}"))
        expect(status(page)).to_have_text("held")
        expect(page.get_by_role("button")).to_have_text(["Download"])
        page.get_by_role("link", name="Jobs").click()
        expect(column(page, 1).first).to_have_text(job_id)
        expect(page.get_by_role("checkbox")).to_have_count(0)


def test_a_page_of_another_origin_gets_nothing_even_with_the_token(browser, server, tmp_path):
    (tmp_path / "index.html").write_text(f"<iframe src='{server.url}/'></iframe>")
    attack = """async ([url, token]) => {
        const body = JSON.stringify({ cmdline: ["true"], name: "intruder" });
        const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
        const post = { body, method: "POST" };
        const tries = [{ headers }, { ...post, headers }, { ...post, mode: "no-cors" }];
        return Promise.all(tries.map((how) => fetch(url, how).then((reply) => reply.status, () => 0)));
    }"""
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        with browser.new_context() as context:
            page = context.new_page()
            page.goto(server.link)
            page.goto(f"http://127.0.0.1:{other.server_port}/")
            assert page.evaluate(attack, [f"{server.url}/v1/jobs", server.token]) == [0, 0, 0]
            assert page.evaluate("localStorage.length") == 0
            assert page.frames[1].locator("#app").count() == 0
        other.shutdown()
    assert not [job for job in json.loads(lwj("jobs", "--json", "--all")) if job["name"] == "intruder"]


def test_the_page_catches_up_after_a_crash_a_stop_and_a_new_server(page, start_instance, tmp_path):
    options = "--cores", "2", "--state-dir", str(tmp_path / "state")
    there = {"FLUX_URI": start_instance(*options)}
    os.mkfifo(tmp_path / "pipe")
    lwj("submit", "cat", tmp_path / "pipe", **there)
    banner, log = page.get_by_role("alert"), page.get_by_role("region", name="Output")
    with lwj_web(**there) as web:
        page.goto(web.link_to("/jobs/1"))
        with open(tmp_path / "pipe", "wb", buffering=0) as pipe:
            pipe.write(b"before\n")
            expect(log).to_have_text("before")
            with page.expect_response("**/v1/events"):
                os.kill(int(lwj("getattr", "broker.pid", **there)), signal.SIGKILL)
                pipe.write(b"after\n")
        expect(status(page)).to_have_text("succeeded")
        expect(log).to_have_text("before after")

        page.get_by_role("link", name="Jobs").click()
        expect(column(page, 2)).to_have_text(["1"])
        lwj("stop", **there)
        expect(banner).to_contain_text(re.compile("The connection is lost.*the instance is not running"))
        expect(column(page, 2)).to_have_text(["1"])
        start_instance(*options)
        lwj("submit", "true", **there)
        expect(column(page, 2)).to_have_text(["2", "1"])
        expect(banner).to_have_count(0)

    expect(banner).to_contain_text("lwj web does not answer")
    with lwj_web("--port", web.port, **there) as second:
        expect(page.get_by_text("This page needs its link")).to_be_visible()
        page.goto(second.link_to("/jobs"))
        expect(column(page, 2)).to_have_text(["2", "1"])


def test_a_hidden_tab_gives_up_its_stream(page, server):
    page.goto(server.link_to("/jobs?name=unseen"))
    expect(page.get_by_text("No job matches")).to_be_visible()
    hide = """(value) => {
        Object.defineProperty(document, "hidden", { value, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    with page.expect_event("requestfailed", lambda request: request.url.endswith("/v1/events")):
        page.evaluate(hide, True)
    job_id = lwj("submit", "-J", "unseen", "true")
    page.evaluate(hide, False)
    expect(column(page, 2)).to_have_text([job_id])

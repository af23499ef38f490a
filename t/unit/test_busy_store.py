"""The store of a busy instance of the release opens whole, and its work goes on.

t/stores/make_busy.py says how the sample was made. Only the commands are used here. They may print more
than the release did, but nothing that it printed may be missing or different.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import pytest
from waiting import wait_until

TESTS = Path(__file__).resolve().parents[1]
SAMPLE = TESTS / "stores/format-1-busy"
RELEASED = json.loads((SAMPLE / "printed.json").read_text())
JOBS = {int(job_id): printed for job_id, printed in RELEASED["jobs"].items()}
ID_OF = {printed["info"]["name"]: job_id for job_id, printed in JOBS.items()}
ARRAY = [job_id for job_id, printed in JOBS.items() if printed["info"]["name"] == "array"]
PREFETCHED = [job_id for job_id in ARRAY if "next after" in (JOBS[job_id]["info"]["reason"] or "")]
ENDED = [job_id for job_id, printed in JOBS.items() if printed["info"]["exit_code"] is not None]
STILL_WAITING = [ID_OF[name] for name in ("held", "after-held", "lsf-held", "lsf-pending", "under-way")]
MOVING = sorted(JOBS.keys() - {*ENDED, *STILL_WAITING})
# What changes in the record of a job as it goes on.
PROGRESS = {
    "state",
    "reason",
    "attempt",
    "R_lite",
    "nnodes",
    "exit_code",
    "exit_status",
    "errors",
    "cpu_time",
}
PROGRESS |= {"peak_mem", "starting_time", "running_time", "completing_time", "complete_time"}
PROGRESS |= {"failed_time", "cancelled_time"}


def run(*words):
    return subprocess.run(list(map(str, words)), stdin=subprocess.DEVNULL, capture_output=True, text=True)


def output_of(*words):
    done = run(*words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def info(job_id):
    return json.loads(output_of("lwj", "info", "--json", job_id))


def cron_jobs():
    return {cron_job["name"]: cron_job for cron_job in json.loads(output_of("lwj", "cron", "list", "--json"))}


def result(job_id):
    """The state, exit code, attempt and output of a job, once it has ended."""
    wait_until(lambda: info(job_id)["exit_code"] is not None)
    job = info(job_id)
    return job["state"], job["exit_code"], job["attempt"], output_of("lwj", "logs", job_id)


def released_part(found, released):
    """`found` without the members that are new since the release."""
    if isinstance(found, dict) and isinstance(released, dict):
        return {name: released_part(found[name], released[name]) for name in found if name in released}
    if isinstance(found, list) and isinstance(released, list) and len(found) == len(released):
        return list(map(released_part, found, released))
    return found


def assert_record_is_kept(job_id, but=()):
    released = {name: value for name, value in JOBS[job_id]["info"].items() if name not in but}
    assert released_part(info(job_id), released) == released
    keys = output_of("lwj", "compat", "flux", "kvs", "dir", "-R", f"lwj.{job_id}").splitlines()
    missing = [line for line in JOBS[job_id]["kvs"] if line not in keys]
    assert [line for line in missing if line.split()[0].split(".")[2].replace("-", "_") not in but] == []


@pytest.fixture(scope="module")
def open_sample(start_instance, tmp_path_factory):
    """A function that starts an instance on a new copy of the sample, and returns its URI."""

    def start():
        copy = shutil.copytree(SAMPLE, tmp_path_factory.mktemp("busy") / "sample")
        (copy / "bin").mkdir()
        for program in ("bsub", "bjobs", "bkill", "blaunch"):
            (copy / "bin" / program).symlink_to(TESTS / "engines/lsf")
        cluster = {"LWJ_STATE_DIR": f"{copy}/cluster", "LSF_ENVDIR": f"{copy}/cluster/lsf"}
        with mock.patch.dict(os.environ, cluster, PATH=f"{copy}/bin:{os.environ['PATH']}"):
            return start_instance(
                "--size=3", "--cores=4", "--gpus=2", "--mem=8G", f"--state-dir={copy}/state"
            )

    return start


@pytest.fixture(scope="module")
def shared_uri(open_sample):
    return open_sample()


@pytest.fixture
def untouched(shared_uri, monkeypatch):
    """The instance of the tests that only look."""
    monkeypatch.setenv("FLUX_URI", shared_uri)


@pytest.fixture
def own_copy(open_sample, monkeypatch):
    monkeypatch.setenv("FLUX_URI", open_sample())


def title(job_id):
    return f"{job_id}-{JOBS[job_id]['info']['name']}"


@pytest.mark.parametrize("job_id", ENDED + STILL_WAITING, ids=title)
def test_record_and_output_are_as_released(untouched, job_id):
    wait_until(lambda: job_id != ID_OF["lsf-pending"] or info(job_id)["reason"])  # LSF has to be asked.
    assert_record_is_kept(job_id)
    logs = run("lwj", "logs", job_id)
    assert (logs.stdout, logs.stderr) == (JOBS[job_id]["stdout"], JOBS[job_id]["stderr"])


def lost(job_id):
    return "failed", 1, 1, JOBS[job_id]["stdout"]


RESULTS = {
    ID_OF["awaits-retry"]: ("complete", 0, 2, "done\ndone\n"),
    ID_OF["running"]: lost(ID_OF["running"]),
    ID_OF["running-with-retry"]: ("complete", 0, 2, "try\ntry\n"),
    ID_OF["being-cancelled"]: lost(ID_OF["being-cancelled"]),
    ID_OF["after-running"]: ("cancelled", 1, 1, ""),
    ID_OF["after-any-running"]: ("complete", 0, 1, "anyway\n"),
    ID_OF["lsf-running"]: ("complete", 6, 1, "before\nafter\n"),
    **{job_id: ("complete", 0, 1, f"{index}\n") for index, job_id in enumerate(ARRAY)},
    # The shell's journal went with its host, so the prefetched jobs may have started. None may run twice.
    **{job_id: lost(job_id) for job_id in (PREFETCHED[0] - 1, *PREFETCHED)},
}


@pytest.mark.parametrize("job_id", MOVING, ids=title)
def test_active_job_comes_to_its_end(untouched, job_id):
    assert result(job_id) == RESULTS[job_id]
    assert_record_is_kept(job_id, but=PROGRESS)


def test_listing_has_every_job(untouched):
    listed = json.loads(output_of("lwj", "jobs", "--all", "--json"))
    assert sorted(job["id"] for job in listed) == list(JOBS)


def test_drains_are_kept(untouched):
    def drains(resources):
        return [
            (rank["rank"], part.get("name"), part["reason"])
            for rank in resources["ranks"]
            for part in (rank, *rank["gpus"])
            if part["state"] == "drained"
        ]

    found = drains(json.loads(output_of("lwj", "resources", "--json")))
    assert found == drains(RELEASED["resources"]) == [(0, "1", "ECC errors"), (1, None, "bad fan")]


def test_cron_jobs_are_kept(untouched):
    # The user is not stored: it is whoever runs the instance.
    released = {cron_job["name"]: cron_job | {"runAsUser": mock.ANY} for cron_job in RELEASED["cron"]}
    assert released_part(cron_jobs(), released) == released


def test_held_jobs_run_when_released(own_copy):
    output_of("lwj", "release", ID_OF["held"], ID_OF["lsf-held"])
    assert result(ID_OF["held"]) == ("complete", 0, 1, "hello\n")
    assert result(ID_OF["after-held"]) == ("complete", 0, 1, "second\n")
    assert result(ID_OF["lsf-held"]) == ("complete", 0, 1, "sent late\n")
    assert info(ID_OF["lsf-held"])["engine_id"] == "4"  # So none of LSF's three jobs was sent again.


def test_job_that_waits_in_an_engine_can_be_cancelled(own_copy):
    output_of("lwj", "cancel", ID_OF["lsf-pending"])
    assert result(ID_OF["lsf-pending"]) == ("cancelled", 1, 1, "")


def test_cron_jobs_go_on(own_copy):
    output_of("lwj", "release", ID_OF["under-way"])
    assert result(ID_OF["under-way"]) == ("complete", 0, 1, "at last\n")
    nightly = int(output_of("lwj", "cron", "run", "nightly"))
    assert nightly == max(JOBS) + 1
    assert result(nightly) == ("complete", 0, 1, "nightly hello\n")
    successes = {"nightly": 2, "report": 2, "under-way": 1, "off": 0}
    wait_until(
        lambda: {name: cron_job["successCount"] for name, cron_job in cron_jobs().items()} == successes
    )

"""The Python API, against a real instance."""

import asyncio
import concurrent.futures
import os
import signal
import subprocess
import sys
import threading

import pytest

import lwj
from lwj.api.job_watcher import JobWatcher
from lwj.client import connect

LWJ_START = ["--cores", "4", "--gpus", "2"]
pytestmark = pytest.mark.usefixtures("instance")


def test_a_job_has_its_options_code_and_output(tmp_path):
    script = r"echo $CUDA_VISIBLE_DEVICES $PWD; printf '\377'; echo other >&2; exit 3"
    job = lwj.submit(["sh", "-c", script], gpus_per_task=2, mem="64M", cwd=tmp_path)
    assert job.output() == f"0,1 {tmp_path}\n\udcff"
    assert job.wait() == lwj.Job(job.id).wait(timeout=0) == 3
    assert (lwj.kvs[f"lwj.{job.id}.ngpus"], lwj.kvs["lwj"][str(job.id)]["mem"]) == (2, 64 << 20)


def test_a_job_equals_the_one_with_its_id_in_its_instance(monkeypatch):
    job = lwj.submit(["true"])
    assert {job, lwj.Job(job.id)} == {job}
    assert job != lwj.Job(job.id + 1)
    monkeypatch.setenv("FLUX_URI", "local:///another")
    assert job != lwj.Job(job.id)


def test_a_relative_folder_starts_from_the_callers(tmp_path, monkeypatch):
    (tmp_path / "run").mkdir()
    monkeypatch.chdir(tmp_path)
    assert lwj.submit(["pwd", "-P"], cwd="run").output() == f"{tmp_path.resolve()}/run\n"


@pytest.mark.parametrize("timeout", [None, 365 * 86400, float("inf")])
def test_a_wait_may_be_of_any_length(timeout):
    assert lwj.submit(["true"]).wait(timeout) == 0


def test_cancelling_reaches_a_job_that_waits_for_it():
    parent = lwj.submit(["true"], hold=True)
    child = lwj.submit(["true"], after=[parent])
    with pytest.raises(TimeoutError):
        child.wait(timeout=0.01)
    parent.cancel()
    assert (parent.wait(), child.wait(), child.output()) == (1, 1, "")


@pytest.mark.parametrize(
    ("command", "options", "named"),
    [
        ("echo hi", {}, "list"),
        ([], {}, "cmdline"),
        (None, {}, "cmdline"),
        (["true"], {"ngpus": 1}, "gpus_per_task"),
        (["true"], {"array": "0-3"}, "in a loop"),
        (["true"], {"max_workers": 4}, "leave it out"),
        (["true"], {"env": {}}, "use environ"),
        (["echo", 1], {}, "a list of strings"),
        (["true"], {"prority": 1}, "priority"),
        (["true"], {"gpus_per_task": -1}, "-1"),
        (["true"], {"gpus_per_task": 3}, "3"),
    ],
)
def test_a_bad_request_is_refused_by_name(command, options, named):
    with pytest.raises(lwj.LwjError, match=named):
        lwj.submit(command, **options)


@pytest.mark.parametrize("no_id", [None, "7", 0, 1 << 70])
def test_a_job_needs_an_id(no_id):
    with pytest.raises(lwj.LwjError, match="id takes a whole number"):
        lwj.Job(no_id)


def test_the_kvs_is_a_mapping():
    lwj.kvs["run.loss"] = {"best": [0.5, None]}
    lwj.kvs["run"]["raw"] = b"\xff"
    assert dict(lwj.kvs["run"]) == {"loss": {"best": [0.5, None]}, "raw": b"\xff"}
    del lwj.kvs["run.raw"]
    assert (len(lwj.kvs["run"]), "run.raw" in lwj.kvs, lwj.kvs.get("run.loss.best", 7)) == (1, False, 7)
    with pytest.raises(KeyError):
        del lwj.kvs["run.raw"]


def test_the_executor_maps_closures_onto_gpus():
    prefix = "GPU "
    with lwj.Executor(gpus_per_task=1) as pool:
        seen = list(pool.map(lambda n: (n, prefix + os.environ["CUDA_VISIBLE_DEVICES"]), range(4)))
    assert [n for n, _ in seen] == [0, 1, 2, 3]
    assert {gpu for _, gpu in seen} <= {"GPU 0", "GPU 1"}
    assert not lwj.kvs["lwj-calls"]
    with pytest.raises(RuntimeError):
        pool.submit(print)


def test_whatever_goes_wrong_in_a_task_is_raised():
    def divide():
        return 1 / 0

    def raise_unpicklable():
        raise ValueError(threading.Lock())

    with lwj.Executor() as pool:
        calls = divide, raise_unpicklable, threading.Lock, lambda: os.kill(os.getpid(), signal.SIGKILL)
        raised, odd_error, odd_result, killed = [pool.submit(call) for call in calls]
    assert isinstance(raised.exception(), ZeroDivisionError)
    assert "in divide" in str(raised.exception().__cause__)
    assert "ValueError" in str(odd_error.exception())
    assert isinstance(odd_result.exception(), TypeError)
    assert isinstance(killed.exception(), lwj.LwjError)
    assert "signal 9" in str(killed.exception())


def test_cancelling_a_future_cancels_its_job():
    pool = lwj.Executor(hold=True)
    first, second = pool.submit(print), pool.submit(print)
    assert first.cancel()
    pool.shutdown(cancel_futures=True)
    assert concurrent.futures.wait([first, second]).done == {first, second}
    last = subprocess.check_output(["lwj", "last"], text=True).strip()
    assert (second.cancelled(), lwj.kvs[f"lwj.{last}.state"]) == (True, "cancelled")


def test_a_shutdown_waits_for_a_call_that_another_thread_is_submitting(monkeypatch):
    pool, watch = lwj.Executor(), JobWatcher.watch
    closer = threading.Thread(target=pool.shutdown)

    def watch_late(*arguments):
        closer.start()
        closer.join(0.2)  # Its chance to overtake. However long that is, it must not end before the call.
        watch(*arguments)

    monkeypatch.setattr(JobWatcher, "watch", watch_late)
    future = pool.submit(int)
    closer.join()
    assert future.done()


def test_an_instance_that_ends_fails_the_future(start_instance, monkeypatch):
    monkeypatch.setenv("FLUX_URI", start_instance())
    future = lwj.Executor(hold=True).submit(print)
    subprocess.run(["lwj", "stop", "--force"], check=True)
    assert isinstance(future.exception(), lwj.LwjError)


def test_it_works_from_threads_and_beside_asyncio():
    async def gather(pool):
        loop = asyncio.get_running_loop()
        in_threads = [asyncio.to_thread(lambda n=n: lwj.submit(["echo", str(n)]).output()) for n in range(3)]
        return await asyncio.gather(loop.run_in_executor(pool, pow, 2, 5), *in_threads)

    with lwj.Executor() as pool:
        assert asyncio.run(gather(pool)) == [32, "0\n", "1\n", "2\n"]


def test_a_function_typed_at_a_prompt_runs():
    session = "import lwj\ndef twice(n): return 2 * n\nprint(lwj.Executor().submit(twice, 21).result())"
    assert subprocess.check_output([sys.executable, "-c", session], text=True) == "42\n"


def test_the_public_names_are_these():
    assert sorted(name for name in lwj.__all__ if getattr(lwj, name) is not None) == [
        *("Executor", "Job", "LwjError", "kvs", "submit")
    ]


def test_a_stream_that_was_read_to_its_end_still_gives_its_reply():
    with connect() as client:
        stream = client.stream("job.wait", {"jobs": {"ids": lwj.submit(["false"]).id}, "progress": True})
        list(stream)
        assert stream.finish()["exit_code"] == 1

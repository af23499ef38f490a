"""The Python API, against a real instance."""

import array
import asyncio
import os
import subprocess
import sys
import threading

import pytest

import lwj
from lwj.client import connect

LWJ_START = ["--cores", "4", "--gpus", "2"]
pytestmark = pytest.mark.usefixtures("instance")


def test_a_job_has_its_options_code_and_output(tmp_path):
    script = r"echo $CUDA_VISIBLE_DEVICES $PWD; printf '\377'; echo other >&2; exit 3"
    job = lwj.submit(["sh", "-c", script], gpus_per_task=2, mem="64M", cwd=tmp_path)
    assert (job.output(), job.stderr()) == (f"0,1 {tmp_path}\n\udcff", "other\n")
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


def test_the_wait_for_an_array_has_a_timeout_too():
    sweep = lwj.submit(["true"], array=range(3), hold=True)
    sweep[2].cancel()
    with pytest.raises(TimeoutError, match=f"job {sweep[1].id} is still"):
        sweep.wait(timeout=0.01)
    sweep.cancel()
    assert sweep.wait(timeout=0) == 1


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
        (["true"], {"array": "0-3", "grid": {"n": [1]}}, "array of its own"),
        (["true"], {"max_workers": 4}, "lwj.Executor"),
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
        futures = [pool.submit(lambda: prefix + os.environ["CUDA_VISIBLE_DEVICES"]) for _ in range(3)]
    for future in futures:
        assert isinstance(future, lwj.Future)
        assert future.result() == prefix + future.job.info()["R_lite"][0]["children"]["gpu"]
        assert future.job.outcome == "succeeded"


def test_jobs_are_found_by_name_and_state():
    failed, held = lwj.submit(["false"], name="find me"), lwj.submit(["true"], name="find me", hold=True)
    failed.wait()
    assert (failed.state, failed.outcome, held.state, held.outcome) == (
        "complete",
        "failed",
        "submitted",
        None,
    )
    assert lwj.jobs(name="find me") == lwj.jobs()[-2:] == [failed, held]
    assert lwj.jobs(name="find me", state="failed") == [failed]
    assert lwj.jobs(name="find me", state=["submitted", "timeout"]) == [held]
    assert lwj.jobs(name="nobody") == []
    with pytest.raises(lwj.LwjError, match="running"):
        lwj.jobs(state="runing")
    held.cancel()


def test_a_grid_is_an_array_with_results():
    script = "import sys, lwj; lwj.report(twice=2 * int(sys.argv[1])); sys.exit(sys.argv[2] == 'b')"
    grid = {"n": array.array("i", [1, 2]), "kind": ["a", "b"]}
    sweep = lwj.submit([sys.executable, "-c", script, "{{n}}", "{{kind}}"], grid=grid)
    after = lwj.submit(["true"], after_any=[sweep])
    assert (after.wait(), sweep.wait(), len(sweep)) == (0, 1, 4)
    assert [job.params for job in sweep[1:3]] == [{"n": 1, "kind": "b"}, {"n": 2, "kind": "a"}]
    assert [(row["id"], row["values"]["twice"]) for row in sweep.results()] == [
        *zip(sweep.ids, (2, 2, 4, 4), strict=True)
    ]


def test_an_array_has_its_indexes_and_is_cancelled_as_one():
    assert [job.output() for job in lwj.submit(["echo", "{{index}}"], array=range(0, 9, 4))] == [
        "0\n",
        "4\n",
        "8\n",
    ]
    held = lwj.submit(["true"], array="0-2", hold=True)
    held.cancel()
    assert [job.outcome for job in held] == ["cancelled"] * 3


def test_jobs_are_awaited_by_one_thread():
    async def main():
        held, sweep = lwj.submit(["sh", "-c", "exit 3"], hold=True), lwj.submit(["false"], array="0-1")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(held, 0.01)
        before = threading.active_count()
        waits = asyncio.gather(*(asyncio.ensure_future(held) for _ in range(50)), sweep)
        await asyncio.sleep(0)
        assert threading.active_count() <= before + 1
        subprocess.run(["lwj", "release", str(held.id)], check=True)
        assert await waits == [3] * 50 + [1]
        assert await held == 3
        with pytest.raises(lwj.LwjError, match="999999"):
            await lwj.Job(999999)

    asyncio.run(main())


def test_it_works_from_threads_and_beside_asyncio():
    async def gather(pool):
        loop = asyncio.get_running_loop()
        in_threads = [asyncio.to_thread(lambda n=n: lwj.submit(["echo", str(n)]).output()) for n in range(3)]
        return await asyncio.gather(loop.run_in_executor(pool, pow, 2, 5), *in_threads)

    with lwj.Executor(1) as pool:
        assert asyncio.run(gather(pool)) == [32, "0\n", "1\n", "2\n"]


def test_a_function_typed_at_a_prompt_runs():
    session = "import lwj\ndef twice(n): return 2 * n\nprint(lwj.Executor().submit(twice, 21).result())"
    assert subprocess.check_output([sys.executable, "-c", session], text=True) == "42\n"


def test_the_public_names_are_these():
    assert sorted(name for name in lwj.__all__ if getattr(lwj, name) is not None) == [
        *("Executor", "Future", "Job", "JobArray", "LwjError", "jobs", "kvs", "report", "submit")
    ]


def test_a_stream_that_was_read_to_its_end_still_gives_its_reply():
    with connect() as client:
        stream = client.stream("job.wait", {"jobs": {"ids": lwj.submit(["false"]).id}, "progress": True})
        list(stream)
        assert stream.finish()["exit_code"] == 1

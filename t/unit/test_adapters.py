"""Hydra, submitit and joblib on a real instance. `make check-adapters` runs their own suites."""

import os
import signal
import subprocess
import sys
import textwrap
import time

import joblib
import pytest
import submitit
from waiting import wait_until

import lwj
import lwj.joblib

LWJ_START = ["--cores", "4", "--gpus", "2"]
pytestmark = pytest.mark.usefixtures("instance")
with_hydra = pytest.mark.skipif(sys.version_info >= (3, 14), reason="Hydra 1.3 does not start on this Python")


@pytest.fixture
def meet(tmp_path):
    """A function that returns its job and GPU once two processes are in it."""

    def meet_another(*_):
        (tmp_path / f"arrived.{os.getpid()}").touch()
        while len(list(tmp_path.glob("arrived.*"))) < 2:
            time.sleep(0.01)
        return int(os.environ["FLUX_JOB_ID"]), os.environ["CUDA_VISIBLE_DEVICES"]

    return meet_another


def start(folder, source, *words):
    (folder / "train.py").write_text(textwrap.dedent(source))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([sys.executable, "train.py", *words], cwd=folder, **pipes)


HYDRA_PROGRAM = """
    import glob, os, time, hydra, lwj

    @hydra.main(version_base=None)
    def main(config):
        open(f"arrived.{os.getpid()}", "w").close()
        while len(glob.glob("arrived.*")) < config.get("meet", 2):
            time.sleep(0.01)
        job = hydra.core.hydra_config.HydraConfig.get().job
        lwj.report(gpu=os.environ["CUDA_VISIBLE_DEVICES"], id=int(job.id), num=job.num)
        if config.get("lr") == "bad":
            raise ValueError("no such rate")

    if __name__ == "__main__":
        main()
"""
HYDRA = ("-m", "hydra/launcher=lwj", "hydra.launcher.gpus_per_task=1")


@with_hydra
def test_a_hydra_sweep_is_one_array_whose_params_are_its_overrides(tmp_path):
    with start(tmp_path, HYDRA_PROGRAM, *HYDRA, "+lr=0.1,bad", "+model.sizes=[1,2]") as program:
        printed = program.stdout.read()
    good, bad = lwj.jobs(name="train")
    assert [job.info()["array"] for job in (good, bad)] == [good.id, good.id], printed
    assert (good.params, bad.params["lr"]) == ({"lr": 0.1, "model.sizes": "[1,2]"}, "bad")
    assert (good.outcome, bad.outcome, program.returncode) == ("succeeded", "failed", 1)
    assert f"+lr=bad +model.sizes=[1,2] (job {bad.id})" in printed
    assert "ValueError: no such rate" in printed
    assert 'raise ValueError("no such rate")' in printed
    values = [row["values"] for row in lwj.JobArray(range(good.id, bad.id + 1)).results()]
    assert [(each["id"], each["num"]) for each in values] == [(good.id, 0), (bad.id, 1)]
    assert sorted(each["gpu"] for each in values) == ["0", "1"]
    assert len(list(tmp_path.glob("multirun/*/*/[01]/.hydra/config.yaml"))) == 2


@with_hydra
@pytest.mark.parametrize(
    ("option", "said"),
    [("hydra.launcher.mem=lots", "mem takes"), ("+hydra.launcher.snapshot=true", "there is no job option")],
)
def test_hydra_refuses_a_bad_option_with_no_traceback(tmp_path, option, said):
    with start(tmp_path, HYDRA_PROGRAM, *HYDRA, option) as program:
        printed = program.stdout.read()
    assert (program.returncode, printed.startswith(f"lwj: {said}"), "Traceback" in printed) == (
        1,
        True,
        False,
    )


BLOCK = """
    import os, signal, time
    signal.signal(signal.SIGINT, signal.default_int_handler)
    def block(_):
        open(f"arrived.{os.getpid()}", "w").close()
        time.sleep(1000)
"""
INTERRUPTED = {
    "hydra": (BLOCK + HYDRA_PROGRAM, *HYDRA, "hydra.launcher.name=hydra", "+meet=9", "+n=1,2,3"),
    "joblib": (
        BLOCK
        + """
    import joblib, lwj.joblib
    with joblib.parallel_config(backend="lwj", n_jobs=3, gpus_per_task=1, name="joblib"):
        try:
            joblib.Parallel()(map(joblib.delayed(block), range(9)))
        except KeyboardInterrupt:
            print([job.wait() for job in lwj.jobs(name="joblib")])
    """,
    ),
    "submitit": (
        BLOCK
        + """
    import submitit
    executor = submitit.AutoExecutor("logs", cluster="lwj")
    executor.update_parameters(gpus_per_node=1)
    executor.map_array(block, range(3))[0].result()
    """,
    ),
}


@pytest.mark.parametrize("name", [pytest.param("hydra", marks=with_hydra), "joblib", "submitit"])
def test_ctrl_c_cancels_the_jobs(tmp_path, name):
    with start(tmp_path, *INTERRUPTED[name]) as program:
        wait_until(lambda: len(list(tmp_path.glob("arrived.*"))) == 2 or program.poll())
        program.send_signal(signal.SIGINT)
        printed = program.stdout.read()
    assert [(job.wait(), job.outcome)[1] for job in lwj.jobs(name=name)] == ["cancelled"] * 3, printed


def test_joblib_spreads_over_the_gpus_and_keeps_its_workers(meet):
    with joblib.parallel_config(backend="lwj", gpus_per_task=1, name="search"):
        assert joblib.effective_n_jobs(-1) == 2
        first, second = (set(joblib.Parallel()(map(joblib.delayed(meet), range(4)))) for _ in range(2))
        with pytest.raises(ZeroDivisionError):
            joblib.Parallel()([joblib.delayed(time.sleep)(1000), joblib.delayed(divmod)(1, 0)])
    jobs = lwj.jobs(name="search")
    assert first >= second
    assert sorted(job_id for job_id, _ in first) == [job.id for job in jobs]
    assert sorted(gpu for _, gpu in first) == ["0", "1"]
    assert max(job.wait() for job in jobs)  # The abort has ended both, the one that slept by a signal.


def test_joblib_refuses_an_unknown_option_by_name():
    with pytest.raises(lwj.LwjError, match="gpus_per_task"):
        joblib.parallel_config(backend="lwj", gpus=1)


def test_a_submitit_array_has_its_options_logs_and_environment(tmp_path, meet):
    def work(word):
        print(word)
        environment = submitit.JobEnvironment()
        return *meet(), environment.job_id, environment.array_job_id, environment.array_task_id

    executor = submitit.AutoExecutor(tmp_path / "logs/%j", cluster="lwj")
    executor.update_parameters(
        name="fit", gpus_per_node=1, timeout_min=2, mem_gb=1, lwj_priority=3, slurm_qos="x"
    )
    jobs = executor.map_array(work, ["one", "two"])
    results, recorded = [job.result() for job in jobs], lwj.jobs(name="fit")
    assert [(each[0], *each[2:]) for each in results] == [
        (job.id, str(job.id), str(recorded[0].id), str(index)) for index, job in enumerate(recorded)
    ]
    assert sorted(each[1] for each in results) == ["0", "1"]
    assert (jobs[1].job_id, jobs[1].state, jobs[1].done()) == (str(recorded[1].id), "COMPLETED", True)
    assert "\ntwo\n" in jobs[1].stdout()
    info = recorded[0].info()
    assert (info["walltime"], info["mem"], info["priority"], info["signal"]) == (120, 1 << 30, 3, "USR2@30.0")


def test_each_task_of_a_submitit_job_has_its_result(tmp_path):
    def where():
        environment = submitit.JobEnvironment()
        return environment.global_rank, environment.num_tasks, environment.hostnames

    executor = submitit.AutoExecutor(tmp_path, cluster="lwj")
    executor.update_parameters(tasks_per_node=2)
    assert executor.submit(where).results() == [(rank, 2, [os.uname().nodename]) for rank in (0, 1)]
    again = subprocess.run(["lwj", "rerun", "last"], capture_output=True, text=True)
    assert (again.returncode, "run that program again" in again.stderr) == (1, True)


def test_submitits_torch_helper_gives_each_task_one_of_the_jobs_own_gpus(tmp_path):
    def export():
        own = os.environ["CUDA_VISIBLE_DEVICES"]
        submitit.helpers.TorchDistributedEnvironment().export()
        return own, os.environ["RANK"], os.environ["CUDA_VISIBLE_DEVICES"]

    executor = submitit.AutoExecutor(tmp_path, cluster="lwj")
    executor.update_parameters(tasks_per_node=2, gpus_per_node=2)
    assert executor.submit(export).results() == [("0,1", "0", "0"), ("0,1", "1", "1")]
    holder = lwj.submit(["sleep", "1000"], gpus_per_task=1)
    executor.update_parameters(tasks_per_node=1, gpus_per_node=1)
    assert executor.submit(export).result() == ("1", "0", "1")
    holder.cancel()


@pytest.mark.parametrize("cause", ["time limit", "preemption"])
def test_submitit_checkpoints_and_requeues(tmp_path, cause):
    class Training(submitit.helpers.Checkpointable):
        steps = 0

        def __call__(self):
            self.steps += 1
            if self.steps == 1:
                (tmp_path / "training").touch()
                time.sleep(1000)
            return self.steps, os.environ["LWJ_ATTEMPT"]

        def checkpoint(self):
            if cause == "time limit":
                subprocess.run(["lwj", "update", os.environ["FLUX_JOB_ID"], "--walltime", "300"], check=True)
            return super().checkpoint()

    # A preemption uses none of the timeouts.
    executor = submitit.AutoExecutor(tmp_path, cluster="lwj", lwj_max_num_timeout=int(cause == "time limit"))
    executor.update_parameters(timeout_min=5, gpus_per_node=2, lwj_preemptible=True)
    job = executor.submit(Training())
    wait_until((tmp_path / "training").exists)
    if cause == "preemption":
        lwj.submit(["true"], gpus_per_task=1, priority=1).wait()
    else:
        subprocess.run(["lwj", "update", job.job_id, "--walltime", "75"], check=True, capture_output=True)
    assert job.result() == (2, "2")
    attempts = [each["outcome"] for each in job.get_info()["attempts"]]
    assert attempts == ["preempted" if cause == "preemption" else "timeout", "succeeded"]


def test_a_submitit_job_without_a_checkpoint_fails_at_its_limit(tmp_path):
    executor = submitit.AutoExecutor(tmp_path, cluster="lwj")
    executor.update_parameters(timeout_min=5)
    job = executor.submit(lambda: ((tmp_path / "training").touch(), time.sleep(1000)))
    wait_until((tmp_path / "training").exists)
    subprocess.run(["lwj", "update", job.job_id, "--walltime", "75"], check=True, capture_output=True)
    assert "not checkpointable" in str(job.exception())
    assert (job.state, job.get_info()["attempt"]) == ("TIMEOUT", 1)


def test_submitit_keeps_clear_of_the_files_of_another_instance(tmp_path):
    (tmp_path / "99999_submitted.pkl").touch()
    job = submitit.AutoExecutor(tmp_path, cluster="lwj").submit(lambda: submitit.JobEnvironment().job_id)
    assert job.result() == job.job_id
    assert job.job_id.startswith(f"{lwj.jobs()[-1].id}-")


def test_submitit_is_unchanged_for_those_who_do_not_ask_for_lwj(tmp_path):
    assert submitit.AutoExecutor.which() != "lwj"
    with pytest.warns(UserWarning, match="slurm_gpus_per_task"):
        submitit.AutoExecutor(tmp_path, cluster="local").update_parameters(gpus_per_task=1)


def test_no_adapter_is_imported_until_it_is_used():
    code = "import sys, lwj; lwj.Executor(1); print(*{'hydra', 'joblib', 'submitit'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"\n"

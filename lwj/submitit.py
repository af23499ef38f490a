"""submitit's plug-in for `AutoExecutor(folder, cluster="lwj")`.

submitit imports this whichever cluster is used, so the API is imported only where it is needed. Calls and
results are files in the folder, so jobs outlive the program, as they do on Slurm.
"""

import atexit
import glob
import math
import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from submitit import helpers
from submitit.core import core, job_environment, utils
from submitit.slurm.slurm import SlurmExecutor

from lwj.api.interrupts import is_exiting_on_ctrl_c
from lwj.client import Body, Client, connect
from lwj.errors import LwjError
from lwj.gpus.masks import CUDA_MASK, HIP_MASK
from lwj.idset import IdSet
from lwj.job import outcome, queries, states, warning
from lwj.job.keywords import ARRAY_KEYWORDS

_WARNING_SECONDS = 90  # Before the time limit, as on Slurm; but a quarter of a short limit.
_CLOCK_SLACK_SECONDS = 1
_SUFFIX_VARIABLE = "SUBMITIT_LWJ_SUFFIX"
_SHARED_PARAMETERS = ("timeout_min", "mem_gb", "nodes", "cpus_per_task", "gpus_per_node", "stderr_to_stdout")
_SLURM_STATES = {
    outcome.SUCCEEDED: "COMPLETED",
    outcome.CANCELLED: "CANCELLED",
    outcome.TIMEOUT: "TIMEOUT",
    outcome.OUT_OF_MEMORY: "OUT_OF_MEMORY",
    outcome.LOST: "NODE_FAIL",
}

# What this program has submitted, by instance and folder. A Ctrl-C cancels it.
_submitted: dict[tuple[str, Path], list[range]] = defaultdict(list)


class LwjJobEnvironment(job_environment.JobEnvironment):
    _env: ClassVar[dict[str, str]] = {
        "job_id": "FLUX_JOB_ID",
        "num_tasks": "FLUX_JOB_SIZE",
        "num_nodes": "FLUX_JOB_NNODES",
        "node": "FLUX_NODE_ID",
        "global_rank": "FLUX_TASK_RANK",
        "local_rank": "FLUX_TASK_LOCAL_ID",
        "array_task_id": "LWJ_ARRAY_INDEX",
    }
    has_timed_out = False  # As of the warning.

    @property
    def job_id(self) -> str:
        return f"{self.raw_job_id}{os.environ.get(_SUFFIX_VARIABLE, '')}"

    @property
    def array_job_id(self) -> str | None:
        return self.array_task_id and str(int(self.raw_job_id) - int(self.array_task_id))

    @property
    def hostnames(self) -> list[str]:
        return list(_ask("job.info")["attempts"][-1]["hosts"])

    def _handle_signals(self, paths: utils.JobPaths, submission: utils.DelayedSubmission) -> None:
        """submitit calls this just before the function."""
        if paths.result_pickle.exists():  # Of an earlier attempt.
            if _ask("job.info")["attempts"][-2]["outcome"] == outcome.TIMEOUT:
                sys.exit("submitit gave this job up at its time limit")
            paths.result_pickle.unlink()
        handler = _SignalHandler(self, paths, submission)

        def checkpoint(number: int, frame: Any) -> None:
            # submitit always ignores SIGTERM, which Slurm sends first. Here it is a cancel, until now.
            signal.signal(signal.SIGTERM, handler.bypass)
            self.has_timed_out = _has_timed_out()
            handler.checkpoint_and_try_requeue(number, frame)

        signal.signal(self._usr_sig(), checkpoint)
        _keep_torch_helper_on_own_gpus()

    def _requeue(self, countdown: int) -> None:
        """lwj does so unasked after a preemption, and at the time limit, through `timeout_retries`."""
        if not self.has_timed_out and _ask("job.history")[-1]["event"] != "stopping":
            with connect() as client:
                client.call("job.requeue", {"jobs": {"ids": self.raw_job_id}}, repeatable=True)


class _SignalHandler(job_environment.SignalHandler):
    def has_timed_out(self) -> bool:
        """submitit guesses this from the time since the start, and takes a short job's preemption for it."""
        return bool(self.env.has_timed_out)


def _keep_torch_helper_on_own_gpus() -> None:
    """It takes a task's local rank for its GPU's number. That holds only if others' GPUs are hidden."""
    export = helpers.TorchDistributedEnvironment.export
    masks = {name: os.environ[name].split(",") for name in (CUDA_MASK, HIP_MASK) if name in os.environ}

    def export_own(self: Any, set_cuda_visible_devices: bool = True, overwrite: bool = False) -> Any:
        export(self, False, overwrite)
        if set_cuda_visible_devices:
            os.environ.update({name: gpus[self.local_rank % len(gpus)] for name, gpus in masks.items()})
        return self

    helpers.TorchDistributedEnvironment.export = export_own


def _has_timed_out() -> bool:
    """By the record and not by `LWJ_DEADLINE`, for the walltime may have been updated."""
    job = _ask("job.info")
    end = job["running_time"] + (job["walltime"] or math.inf)
    return bool(time.time() >= end - warning.parse(job["signal"])[1] - _CLOCK_SLACK_SECONDS)


def _ask(topic: str) -> Any:
    """About the job of this task."""
    with connect() as client:
        return client.call(topic, {"id": int(os.environ["FLUX_JOB_ID"])}, repeatable=True)


class _Watcher(core.InfoWatcher):
    """Asking is cheap, so nothing is cached."""

    def __init__(self, uri: str) -> None:
        super().__init__()
        self._uri = uri

    def get_info(self, job_id: str, mode: str = "standard") -> Body:
        try:
            with connect(self._uri) as client:
                job = queries.info(client, _number(job_id))
        except LwjError:
            return {}
        waiting = "PENDING" if job["state"] in states.WAITING else "RUNNING"
        return {**job, "State": _SLURM_STATES.get(job["outcome"], "FAILED") if job["outcome"] else waiting}

    def get_state(self, job_id: str, mode: str = "standard") -> str:
        return str(self.get_info(job_id).get("State", "UNKNOWN"))


class LwjJob(core.Job):
    def __init__(self, folder: Path | str, job_id: str, tasks: Iterable[int] = (0,)) -> None:
        self._uri = os.environ.get("FLUX_URI", "")
        self._folder = Path(folder)
        super().__init__(folder, job_id, tuple(tasks))

    @property
    def watcher(self) -> _Watcher:
        return _Watcher(self._uri)

    def cancel(self, check: bool = True) -> None:
        with suppress(*([] if check else [LwjError])), connect(self._uri) as client:
            client.call("job.cancel", {"jobs": {"ids": _number(self.job_id)}}, repeatable=True)

    def wait(self) -> None:
        """With no polling. A Ctrl-C cancels all that this program has submitted with the same folder."""
        from lwj.api.job import job_at

        try:
            job = job_at(self._uri, _number(self.job_id))
            job.wait()
        except KeyboardInterrupt:
            _cancel_submitted(self._uri, self._folder)
            raise
        except LwjError:
            if not self.done():  # The results outlast a purge, and the instance.
                raise
        else:
            if job.outcome != outcome.SUCCEEDED:
                for each in (self, *self._sub_jobs):
                    each._results_timeout_s = 1  # Else submitit waits long for a file that is not to come.


class _Parameters(set[str]):
    def __iter__(self) -> Iterator[str]:
        """`AutoExecutor` gives a bare name to the last executor that lists it, so leave Slurm its own."""
        return iter(self.difference(SlurmExecutor._valid_parameters()))


class LwjExecutor(core.Executor):
    job_class = LwjJob

    def __init__(self, folder: Path | str, max_num_timeout: int = 3, python: str | None = None) -> None:
        super().__init__(folder)
        self.max_num_timeout = max_num_timeout
        self.python = python or sys.executable
        self._suffix: str | None = None

    @classmethod
    def affinity(cls) -> int:
        return 0  # Only when it is asked for: installing lwj must not move anybody's jobs.

    @classmethod
    def _valid_parameters(cls) -> set[str]:
        # The logs' names are submitit's.
        return _Parameters({*ARRAY_KEYWORDS, *_SHARED_PARAMETERS} - {"output", "error"})

    def _internal_update_parameters(self, **parameters: Any) -> None:
        from lwj.api.submission import check_keywords

        check_keywords(parameters, set(self._valid_parameters()))
        super()._internal_update_parameters(**parameters)

    def _internal_process_submissions(self, calls: list[utils.DelayedSubmission]) -> list[LwjJob]:
        """The jobs are held until their files are there, for the names of those need their ids."""
        from lwj.api import submission
        from lwj.job import submitter, totals, views

        with connect() as client:
            if client.host:
                raise LwjError(f"submitit needs its folder on {client.host} too; run this program there")
            suffix = self._suffix = self._choose_suffix(client) if self._suffix is None else self._suffix
            command = [self.python, "-u", "-m", "submitit.core._submit", self.folder]
            plan = submission.plan(command, self._options(calls, suffix), client.uri)
            submitter.add_variables(
                plan.request, {"SUBMITIT_EXECUTOR": self.name(), _SUFFIX_VARIABLE: suffix}
            )
            # Those who want torchrun's variables use submitit's helper, which refuses to replace them.
            plan.request["options"] = {"torch": "off", **plan.request.get("options", {})}
            plan.request["not_rerunnable"] = True
            _warn_before_limit(plan.request)
            tasks = range(totals.totals(views.job_of(plan.request))["ntasks"])
            ids = submission.send(client, plan)
            chosen = {"jobs": {"ids": str(IdSet([ids]))}}
            try:
                jobs = [LwjJob(self.folder, f"{job_id}{suffix}", tasks) for job_id in ids]
                for job, call in zip(jobs, calls, strict=True):
                    call.set_timeout(plan.request.get("walltime", 0) // 60, self.max_num_timeout)
                    job.paths.folder.mkdir(parents=True, exist_ok=True)
                    call.dump(job.paths.submitted_pickle)
            except BaseException:
                client.call("job.cancel", chosen, repeatable=True)
                raise
            _submitted[jobs[0]._uri, self.folder].append(ids)
            if not self.parameters.get("hold"):
                client.call("job.release", chosen, repeatable=True)
        return jobs

    def _options(self, calls: list[utils.DelayedSubmission], suffix: str) -> dict[str, Any]:
        """lwj's own options win over those that submitit has for every cluster."""
        own = dict(self.parameters)
        timeout_min, mem_gb, nodes, cpus, gpus, merges_streams = (
            own.pop(name, None) for name in _SHARED_PARAMETERS
        )
        per_node = own.get("tasks_per_node") or 1
        if gpus and gpus % per_node and "gpus_per_task" not in own:
            cause = f"gpus_per_node={gpus} does not divide among {per_node} tasks"
            raise LwjError(f"{cause}; give lwj_gpus_per_task, which may be a share")
        paths = utils.JobPaths(self.folder, job_id="{{id}}" + suffix, task_id="{{taskid}}")
        shared = {
            "name": "submitit",
            "walltime": timeout_min and round(timeout_min * 60),
            "mem": mem_gb and round(mem_gb * 2**30 / per_node),
            "nnodes": nodes or (1 if per_node > 1 and "ntasks" not in own else None),
            "cores_per_task": cpus,
            "gpus_per_task": gpus and gpus // per_node,
        }
        if any(hasattr(call.function, "checkpoint") for call in calls):
            shared["timeout_retries"] = self.max_num_timeout
        logs = {"output": paths.stdout, "error": None if merges_streams else paths.stderr}
        array = (
            {"array": range(len(calls))} if len(calls) > 1 else dict.fromkeys(("max_running", "max_fails"))
        )
        return {name: value or None for name, value in shared.items()} | own | logs | array | {"hold": True}

    def _choose_suffix(self, client: Client) -> str:
        """Each instance counts from 1, and must not take the files of another's jobs for its own."""
        last = client.call("job.counts", repeatable=True)["submitted"]
        pattern = utils.JobPaths(glob.escape(str(self.folder)), job_id="*").submitted_pickle
        used = (os.path.basename(path).partition("_")[0] for path in glob.iglob(str(pattern)))
        return f"-{os.urandom(3).hex()}" if any(name.isdigit() and int(name) > last for name in used) else ""


def _warn_before_limit(request: Body) -> None:
    seconds = min(_WARNING_SECONDS, (request.get("walltime") or 4 * _WARNING_SECONDS) / 4)
    request.setdefault("signal", f"{LwjJobEnvironment.USR_SIG}@{seconds}")


def _number(job_id: str) -> int:
    return int(job_id.partition("-")[0])


def _cancel_submitted(uri: str, folder: Path) -> None:
    if ids := _submitted.pop((uri, folder), None):
        with suppress(LwjError), Client(uri) as client:
            client.call("job.cancel", {"jobs": {"ids": str(IdSet(ids))}}, repeatable=True)


@atexit.register
def _cancel_after_interrupt() -> None:
    if is_exiting_on_ctrl_c():
        for uri, folder in list(_submitted):
            _cancel_submitted(uri, folder)

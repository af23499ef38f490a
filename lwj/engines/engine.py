"""What lwj asks of an engine, and what it is told."""

import math
import os
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from lwj.gpus.masks import CUDA_MASK, HIP_MASK, ROCR_MASK
from lwj.job import fields, views
from lwj.resource.share import SHARE_VARIABLE

# The instance on the nodes enforces a job's walltime, so the engine's limit leaves room to start and end.
MARGIN_SECONDS = 60
JOIN_FLAGS = "engine-workers"  # The key under which an allocation of workers has the flags of `lwj join`.
# These describe the submitter's host or job. An engine would copy them to nodes where they are wrong.
_PLACE_NAMES = (SHARE_VARIABLE, CUDA_MASK, ROCR_MASK, HIP_MASK, "PBS_JOBID", "LSB_JOBID", "LSB_MCPU_HOSTS")
_PLACE_PREFIXES = ("FLUX_", "PMI_", "SLURM_", "LWJ_ALLOCATION_", "LWJ_GPU_", "OMPI_COMM_WORLD_")


class EngineState(Enum):
    WAITING = auto()
    HOPELESS = auto()  # It would wait for ever.
    RUNNING = auto()
    ENDED = auto()


class Status(NamedTuple):
    state: EngineState
    words: str = ""  # The engine's message: why it waits, or how it ended.
    was_killed: bool = False  # By the engine, or by somebody who went to the engine.


@dataclass(frozen=True)
class EngineJob:
    """One attempt of a job, or one allocation of workers, as an engine is asked to run it."""

    tag: str  # Unique, and fit to name a folder or a Kubernetes object.
    job: Mapping[str, Any]
    invitation: str = field(default="", repr=False)  # For workers. Only `submit` needs it.

    @property
    def settings(self) -> Mapping[str, Any]:
        settings: Mapping[str, Any] = self.job["engine"]
        return settings

    @property
    def environ(self) -> dict[str, str]:
        """The engine's programs run in the submitter's environment, which says where the cluster is."""
        environ = {
            name: value
            for name, value in self.job.get("environ", os.environ).items()
            if not (name in _PLACE_NAMES or name.startswith(_PLACE_PREFIXES))
        }
        if "slurm-conf" in self.job:
            environ["SLURM_CONF"] = self.job["slurm-conf"]
        environ.update(self.job.get("slurm-environ", {}))
        return environ

    @property
    def is_instance(self) -> bool:
        """Whether it comes from `lwj start --on`, whose command does not run as a job."""
        return "engine-instance" in self.job

    @property
    def is_for_workers(self) -> bool:
        """Whether each of its nodes runs `lwj join`."""
        return JOIN_FLAGS in self.job

    @property
    def join_flags(self) -> list[str]:
        return list(self.job[JOIN_FLAGS])

    @property
    def start_flags(self) -> list[str]:
        return list(self.job.get("engine-instance", ["--rm"]))

    @property
    def nodes(self) -> int:
        """For an engine that must be told: one, unless -N or -t says otherwise."""
        ntasks: int = self.job["ntasks"]
        per_node: int = self.job.get("opts.tasks-per-node", ntasks)
        return self.job.get("opts.nnodes") or math.ceil(ntasks / per_node)

    @property
    def tasks_per_node(self) -> int:
        ntasks: int = self.job["ntasks"]
        return self.job.get("opts.tasks-per-node") or math.ceil(ntasks / self.nodes)

    def per_node(self, option: str, default: int = 0) -> int:
        """A per-task option's total over the tasks of one node."""
        amount: float = self.job.get(f"opts.{option}", default)
        return math.ceil(round(amount * self.tasks_per_node, 3))

    @property
    def time_limit(self) -> int:
        """The time limit to ask the engine for, in seconds; 0 for no limit."""
        walltime: int = self.job.get("walltime", 0)
        is_one_job = not (self.is_instance or self.is_for_workers)
        margin: int = MARGIN_SECONDS + math.ceil(self.job.get("grace", 0))
        return walltime + margin if walltime and is_one_job else walltime

    def for_runner(self, *, leave_out: int = 0) -> dict[str, Any]:
        """`leave_out` is a further flag of the fields that are not to be passed on."""
        request = views.request_of(self.job)
        for name in fields.names_with(fields.STAYS_HERE | leave_out):
            request.pop(name, None)
        if self.job.get("attempt", 1) > 1:
            request["engine_attempt"] = self.job["attempt"]
            request.pop("stdin", None)  # The first attempt has used it up.
        index = self.job.get("array-index")
        return {"request": request, "index": index, "is_instance": self.is_instance, "tag": self.tag}


class Reader(Protocol):
    def read(self) -> list[bytes]:
        """More lines of a result log, or none if there are none now. Earlier ones may come again."""

    def close(self) -> None: ...


class Engine(Protocol):
    """One cluster, as one user reaches it. Any call may block, and raises `LwjError` if it fails."""

    cluster: Hashable
    """Equal for engines that can answer for each other's jobs."""

    def describe(self, engine_job: EngineJob) -> str:
        """The command line or manifest that `submit` would send."""

    def check(self, engine_job: EngineJob) -> None:
        """Raise the refusal that `submit` would meet, as far as the engine can tell. Submits nothing."""

    def submit(self, engine_job: EngineJob) -> str:
        """Returns the engine's id. Repeating it, after a crash, makes no second job."""

    def recover(self, engine_job: EngineJob) -> str | None:
        """The id that an interrupted `submit` would have returned, if it is known to have done all."""

    def poll(self, ids: Collection[str]) -> dict[str, Status]:
        """Ask about all of these at once. Those that the engine does not know are left out."""

    def cancel(self, engine_id: str) -> None: ...

    def ask_to_stop(self, engine_job: EngineJob) -> bool:
        """Have the runner cancel its job. False if there is no way to reach it."""

    def send_input(self, engine_job: EngineJob, number: int, data: bytes) -> bool:
        """Do `input_files.put` where the runner is."""

    def reader(self, engine_job: EngineJob) -> Reader: ...

    def last_words(self, engine_job: EngineJob) -> str:
        """What the job's processes, lwj's own among them, printed outside the result log."""

    def clean(self, engine_job: EngineJob) -> None:
        """Remove every trace of an engine job."""

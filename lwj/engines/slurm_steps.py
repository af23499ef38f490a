"""Inside a Slurm allocation: what it has of each node, and the steps that give all of that to a broker."""

import os
import re
import shutil
import time
from collections.abc import Mapping
from typing import NamedTuple

from lwj.engines.batch import Spread, output_of
from lwj.errors import LwjError
from lwj.host.slurm_front import without_front
from lwj.places import allocation

# srun takes these for options, but they describe the allocation or an outer step, and not the brokers' steps.
_SHAPE = re.compile(
    r"SLURM_(N(TASKS|PROCS|NODES).*|(CPUS|MEM|TRES)_PER_\w+|GPUS(_PER_\w+)?|GRES|DISTRIBUTION|LABELIO"
    r"|(CPU|GPU|TRES)_BIND\w*|STEP_\w+)|SRUN_CPUS_PER_TASK|SLURMD_TRES_BIND|PMI_\w+"
)
_MANNER = ("--whole", "--overlap", "--mpi=none", "--export=ALL", "--kill-on-bad-exit=0", "--wait=0")
_FIRST_TASK_ONLY = (
    'test "$SLURM_LOCALID" = 0 || exit 0; unset SLURM_STEP_NUM_TASKS; '
    'SLURM_MEM_PER_NODE=$0 exec "$@"'  # Slurm itself tells a step its memory only in some cases.
)
_GPU_COUNT = re.compile(r"(?:^|,)gpu(?::[^:,(]+)?(?::|\(CNT:)(\d+)(?![\w.-]*:)")


class NodeShare(NamedTuple):
    """What an allocation has of one node."""

    gpus: int
    megabytes: int


class SlurmAllocation:
    """The allocation around this process, as scontrol shows it."""

    def __init__(self) -> None:
        self._details = _show("job", os.environ["SLURM_JOB_ID"])
        self.shares: dict[str, NodeShare] = {}
        for nodes, mem, gres in re.findall(
            r"(?m)^ +Nodes=(\S+) CPU_IDs=\S* Mem=(\d+) GRES=(.*)$", self._details
        ):
            gpus = sum(map(int, _GPU_COUNT.findall(gres)))
            self.shares |= dict.fromkeys(_expanded(nodes), NodeShare(gpus, int(mem)))
        if not self.shares:
            raise LwjError(f"the allocation {allocation()} has no nodes now; has it ended?")

    @property
    def end(self) -> float | None:
        span = r"(?:(\d+)-)?(\d+):(\d+):(\d+)"
        found = re.search(rf"(?m)^ +RunTime={span} TimeLimit={span}", self._details)
        if not found:
            return None
        parts = [int(part or 0) for part in found.groups()]
        units = (86400, 3600, 60, 1)
        return time.time() + sum(
            (limit - ran) * unit for ran, limit, unit in zip(parts, parts[4:], units, strict=False)
        )

    @property
    def may_have_unrequested_gpus(self) -> bool:
        """An exclusive job has all the GPUs of its nodes, but a step gets only those that were asked for."""
        is_exclusive = re.search(r"(?m)^ +OverSubscribe=(NO|EXCLUSIVE)", self._details)
        return bool(is_exclusive) and any(share.gpus for share in self.shares.values())

    def is_all_in_step(self, step_id: str) -> bool:
        """Whether that step asked for no less than the job did, so that it leaves nothing for others."""
        step = _show("step", f"{os.environ['SLURM_JOB_ID']}.{step_id}")
        its = re.search(r"(?m)^ +Nodes=(\d+) CPUs=(\d+) Tasks=(\d+)", step)
        jobs = re.search(r"(?m)^ +NumNodes=(\d+) NumCPUs=(\d+) NumTasks=(\S+)", self._details)
        if not (its and jobs and its.group(1, 2) == jobs.group(1, 2)):
            return False
        gpus_go_by_task = re.search(r"(?m)^ +Tres(Bind|PerTask)=.*gpu", step)
        return _gpu_requests(step) == _gpu_requests(self._details) and (
            its[3] == jobs[3] or not gpus_go_by_task
        )

    def spread(self, most_nodes: int | None, *, terminal: bool) -> Spread:
        """Nodes may have been given different shares, and a step takes the same from each."""
        (first, first_share), *others = list(self.shares.items())[:most_nodes]
        launchers = [self._step([first], first_share, "--pty" if terminal else "--input=0")]
        for share in sorted({share for _, share in others}):
            launchers.append(
                self._step([node for node, its in others if its == share], share, "--input=none")
            )
        return Spread(1 + len(others), launchers, self.end)

    def _step(self, nodes: list[str], share: NodeShare, *more: str) -> list[str]:
        """A step must keep to the job's GPUs per task, so it has several tasks. The first gets all GPUs."""
        gpus = share.gpus
        per_task = _gpu_requests(self._details).get("Task", 0)
        tasks = max(1, gpus // per_task) if per_task else 1
        place = [f"--nodelist={','.join(nodes)}", f"--nodes={len(nodes)}"]
        size = [f"--ntasks={tasks * len(nodes)}", f"--ntasks-per-node={tasks}"]
        devices = [f"--gpus={gpus * len(nodes)}"] if gpus else ["--gres=none"]
        if gpus and per_task:
            devices.append(f"--gpus-per-task={per_task}")
        if tasks > 1:
            devices += [f"--gpu-bind=per_task:{gpus}", "--cpu-bind=none"]
        wrapper = ["/bin/sh", "-c", _FIRST_TASK_ONLY, str(share.megabytes)]
        return ["srun", "--quiet", *place, *size, *devices, *_MANNER, *more, *wrapper]


def allocation_of_whole_step() -> SlurmAllocation | None:
    """The allocation, if this process is a task of a step that has all of it."""
    if not shutil.which("scontrol", path=without_front(os.environ).get("PATH")):  # As in a container.
        return None
    whole = SlurmAllocation()
    return whole if whole.is_all_in_step(os.environ["SLURM_STEP_ID"]) else None


def step_environ(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in without_front(environ).items() if not _SHAPE.fullmatch(name)}


def _show(entity: str, its_id: str) -> str:
    return output_of(["scontrol", "--details", "show", entity, its_id], without_front(os.environ))


def _expanded(nodes: str) -> list[str]:
    if "[" not in nodes:
        return nodes.split(",")
    return output_of(["scontrol", "show", "hostnames", nodes], without_front(os.environ)).split()


def _gpu_requests(details: str) -> dict[str, int]:
    """How many GPUs a job or a step asked for: for each Node, Socket or Task, and for the whole Job."""
    found = re.findall(r"(?m)^ +TresPer(\w+)=\S*?\bgpu\b[^,\s]*?(?:[:=](\d+))?(?:,|\s|$)", details)
    return {unit.replace("Step", "Job"): int(count or 1) for unit, count in found}

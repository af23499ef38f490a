"""Slurm, through its commands. Nothing here needs accounting."""

import os
import re
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from lwj.errors import LwjError
from lwj.places import allocation
from lwj_broker.engines import templates
from lwj_broker.engines.batch import BatchEngine, Spread, output_of
from lwj_broker.engines.engine import Order, Phase, Status

_WAITING = ("PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD")
_EXITED = ("COMPLETED", "FAILED")
_KILLED = ("CANCELLED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE")
# Slurm accepts a job that breaks a partition's or an account's limit for one job, and never starts it.
_NEVER = re.compile(
    r"Partition(Config|NodeLimit|TimeLimit)|BadConstraints|DependencyNeverSatisfied|InvalidQOS"
    r"|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+"
)
# What a user has set to make these commands convenient would hide jobs from us, or ask questions.
_PREFERENCES = ("SQUEUE_", "SCANCEL_")
# srun takes these for options, but they describe the allocation and not the brokers' steps.
_SHAPE = re.compile(
    r"SLURM_(N(TASKS|PROCS|NODES).*|(CPUS|MEM|TRES)_PER_\w+|GPUS(_PER_\w+)?|GRES|DISTRIBUTION"
    r"|(CPU|GPU|TRES)_BIND\w*|STEP_\w+)|SRUN_CPUS_PER_TASK"
)
_MANNER = ("--whole", "--overlap", "--mpi=none", "--export=ALL", "--kill-on-bad-exit=0", "--wait=0")
_FIRST_TASK_ONLY = (
    'test "$SLURM_LOCALID" = 0 || exit 0; unset SLURM_STEP_NUM_TASKS; '
    'SLURM_MEM_PER_NODE=$0 exec "$@"'  # Slurm itself tells a step its memory only in some cases.
)
_GPU_COUNT = re.compile(r"(?:^|,)gpu(?::[^:,(]+)?(?::|\(CNT:)(\d+)(?![\w.-]*:)")


class _Share(NamedTuple):
    """What an allocation has of one node."""

    gpus: int
    megabytes: int


class Slurm(BatchEngine):
    cluster_variables = ("SLURM_CONF",)
    unfollowable = re.compile(r"-[QW]|-[aM].*|--(quiet|wait|array|clusters?|wrap)(=.*)?", re.DOTALL)
    unfollowable_variables = ("SBATCH_ARRAY_INX", "SBATCH_CLUSTERS", "SBATCH_WAIT")

    def command(self, order: Order, folder: Path) -> list[str]:
        # The last of a repeated option counts, and these must.
        ours = ["--parsable", "--no-requeue", "--export=ALL", f"--chdir={folder}"]
        log = _as_file_pattern(str(folder / "log"))
        return ["sbatch", *arguments(order), *ours, f"--output={log}", f"--error={log}"]

    def id_in(self, receipt: str) -> str | None:
        found = re.search(r"(?m)^(?:Submitted batch job )?(\d+)(;.*)?$", receipt)
        return found[1] if found else None

    def poll(self, ids: Collection[str]) -> dict[str, Status]:
        # Naming the ids would make one that is forgotten an error.
        listing = self._ask(
            "squeue", "--me", "--all", "--states=all", "--noheader", "--Format=JobID:|,State:|,Reason:|"
        )
        rows = (line.split("|") for line in listing.splitlines())
        return {row[0]: status_of(row[1], row[2].strip()) for row in rows if len(row) > 2 and row[0] in ids}

    def cancel(self, engine_id: str) -> None:
        self._ask("scancel", "--quiet", engine_id)

    def _ask(self, *argv: str) -> str:
        return output_of(argv, {k: v for k, v in self.environ.items() if not k.startswith(_PREFERENCES)})


def arguments(order: Order) -> list[str]:
    """Slurm prints a name as it is, so a line break in it could pass for a line of its reports."""
    return templates.arguments(order, lambda value: re.sub(r"[\x00-\x1f]", "_", value))


def _as_file_pattern(path: str) -> str:
    """A backslash anywhere in a pattern takes the meaning from its `%`."""
    special = "\\" if "\\" in path else "%"
    return path.replace(special, special * 2)


def status_of(state: str, reason: str) -> Status:
    if state in _WAITING:
        return Status(
            Phase.HOPELESS if _NEVER.fullmatch(reason) else Phase.WAITING, reason.removeprefix("None")
        )
    if state in _EXITED or state in _KILLED:
        return Status(Phase.ENDED, state, was_killed=state in _KILLED)
    return Status(Phase.RUNNING)


def spread(most_nodes: int | None, *, terminal: bool) -> Spread:
    """Nodes may have been given different shares, and a step takes the same from each."""
    details = output_of(["scontrol", "--details", "show", "job", os.environ["SLURM_JOB_ID"]], os.environ)
    shares: dict[str, _Share] = {}
    for nodes, mem, gres in re.findall(r"(?m)^ +Nodes=(\S+) CPU_IDs=\S* Mem=(\d+) GRES=(.*)$", details):
        gpus = sum(map(int, _GPU_COUNT.findall(gres)))
        shares |= dict.fromkeys(_expanded(nodes), _Share(gpus, int(mem)))
    if not shares:
        raise LwjError(f"the allocation {allocation()} has no nodes now; has it ended?")
    (first, first_share), *others = list(shares.items())[:most_nodes]
    launchers = [_step([first], first_share, "--pty" if terminal else "--input=0")]
    for share in sorted({share for _, share in others}):
        launchers.append(_step([node for node, its in others if its == share], share, "--input=none"))
    return Spread(1 + len(others), launchers, _end(details))


def step_environ(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if not _SHAPE.fullmatch(name)}


def _expanded(nodes: str) -> list[str]:
    if "[" not in nodes:
        return nodes.split(",")
    return output_of(["scontrol", "show", "hostnames", nodes], os.environ).split()


def _step(nodes: list[str], share: _Share, *more: str) -> list[str]:
    """A step must keep to the job's GPUs per task, so it has a task for each lot. The first gets all."""
    gpus = share.gpus
    per_task = int(os.environ.get("SLURM_GPUS_PER_TASK", "0").rpartition(":")[2])
    tasks = max(1, gpus // per_task) if per_task else 1
    place = [f"--nodelist={','.join(nodes)}", f"--nodes={len(nodes)}"]
    size = [f"--ntasks={tasks * len(nodes)}", f"--ntasks-per-node={tasks}"]
    cards = [f"--gpus={gpus * len(nodes)}"] if gpus else ["--gres=none"]
    if gpus and per_task:
        cards.append(f"--gpus-per-task={per_task}")
    if tasks > 1:
        cards += [f"--gpu-bind=per_task:{gpus}", "--cpu-bind=none"]
    wrapper = ["/bin/sh", "-c", _FIRST_TASK_ONLY, str(share.megabytes)]
    return ["srun", "--quiet", *place, *size, *cards, *_MANNER, *more, *wrapper]


def _end(details: str) -> float | None:
    span = r"(?:(\d+)-)?(\d+):(\d+):(\d+)"
    found = re.search(rf"(?m)^ +RunTime={span} TimeLimit={span}", details)
    if not found:
        return None
    parts = [int(part or 0) for part in found.groups()]
    units = (86400, 3600, 60, 1)
    return time.time() + sum(
        (limit - ran) * unit for ran, limit, unit in zip(parts, parts[4:], units, strict=False)
    )

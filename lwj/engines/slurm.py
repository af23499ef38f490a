"""Slurm, through its commands. Nothing here needs accounting."""

import re
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path

from lwj.engines import templates
from lwj.engines.batch import BatchEngine, output_of
from lwj.engines.engine import EngineJob, EngineState, Status
from lwj.errors import LwjError, quoted
from lwj.host.slurm_front import without_front

_WAITING = ("PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD")
_REVOKED = "REVOKED"  # Another cluster of the federation has taken the job.
_SPECIAL_EXIT = "SPECIAL_EXIT"  # The job has ended, and Slurm holds it for another run.
_EXITED = ("COMPLETED", "FAILED", _SPECIAL_EXIT)
_KILLED = ("CANCELLED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE")
# Slurm accepts a job that breaks a partition's or an account's limit for one job, and never starts it.
_NEVER = re.compile(
    r"Partition(Config|TimeLimit)|BadConstraints|DependencyNeverSatisfied|InvalidQOS"
    r"|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+"
)
_NODE_LIMIT = "PartitionNodeLimit"  # This may be such a limit, or only nodes that are down or drained.
_COLUMNS = "--Format=JobID:|,State:|,NumNodes:|,Partition:|,Reason:|"
_ROW = re.compile(r"(?m)^(\d+)\|(\w+)\|(\d*)[^|\n]*\|([^|\n]*)\|([^|\n]*)")
# What a user has set to make these commands convenient would hide jobs from us, or ask questions.
_PREFERENCES = ("SQUEUE_", "SCANCEL_", "SCONTROL_")


class Slurm(BatchEngine):
    cluster_variables = (
        "SLURM_CONF",
        "SLURM_CONF_SERVER",
        "SLURM_CLUSTERS",
        "SLURM_JWT",
        "SLURM_SACK_SOCKET",
    )
    unfollowable = re.compile(r"-[QW]|-[aM].*|--(quiet|wait|array|clusters?|wrap)(=.*)?", re.DOTALL)
    unfollowable_variables = ("SBATCH_ARRAY_INX", "SBATCH_CLUSTERS", "SBATCH_WAIT")
    # A node belongs to the cluster already, and a token may expire while the job waits.
    submit_host_variables = ("SLURM_CLUSTERS", "SLURM_JWT")
    test_flag = "--test-only"

    def __init__(self, engine_job: EngineJob) -> None:
        super().__init__(engine_job, without_front(engine_job.environ))

    def command(self, engine_job: EngineJob, folder: Path) -> list[str]:
        # The last of a repeated option counts, and these must.
        ours = ["--parsable", "--no-requeue", "--export=ALL", f"--chdir={folder}"]
        log = _as_file_pattern(str(folder / "log"))
        return ["sbatch", *arguments(engine_job), *ours, f"--output={log}", f"--error={log}"]

    def id_in(self, receipt: str) -> str | None:
        found = re.search(r"(?m)^(?:Submitted batch job )?(\d+)(;.*)?$", receipt)
        return found[1] if found else None

    def poll(self, ids: Collection[str]) -> dict[str, Status]:
        # Naming the ids would make one that is forgotten an error.
        listing = self._ask("squeue", "--me", "--all", "--federation", "--states=all", "--noheader", _COLUMNS)
        node_limits = cache(self._node_limits)
        found = {}
        for engine_id, state, nodes, partitions, reason in _ROW.findall(listing):
            if engine_id not in ids or (state == _REVOKED and engine_id in found):
                continue
            status = status_of(state, reason.strip())
            if status.words == _NODE_LIMIT and nodes:
                limits = map(node_limits().get, partitions.split(","))
                if all(limit is not None and int(nodes) not in limit for limit in limits):
                    status = status._replace(state=EngineState.HOPELESS)
            if state == _SPECIAL_EXIT:  # Its script runs only once, so it would be held for nothing.
                self.cancel(engine_id)
            found[engine_id] = status
        return found

    def cancel(self, engine_id: str) -> None:
        self._ask("scancel", "--quiet", engine_id)

    def _node_limits(self) -> dict[str, range]:
        """How many nodes a job may have in each partition, when all of them are up."""
        limits = {}
        for line in self._ask("scontrol", "--all", "--oneliner", "show", "partition").splitlines():
            fields = dict(re.findall(r"(\w+)=(\S+)", line))
            bounds = (fields.get("MaxNodes", ""), fields.get("TotalNodes", ""))
            if most := [int(bound) for bound in bounds if bound.isdecimal()]:
                limits[fields["PartitionName"]] = range(int(fields["MinNodes"]), min(most) + 1)
        return limits

    def _ask(self, *argv: str) -> str:
        return output_of(argv, {k: v for k, v in self.environ.items() if not k.startswith(_PREFERENCES)})


def for_one_cluster(client: Mapping[str, str]) -> dict[str, str]:
    """The client's variables, with the cluster in the one that squeue and scancel read too."""
    named = {name: client[name] for name in ("SLURM_CLUSTERS", "SBATCH_CLUSTERS") if name in client}
    clusters = {cluster for value in named.values() for cluster in value.split(",")}
    if len(clusters) > 1 or "all" in map(str.lower, clusters):
        given = " and ".join(f"{name}={quoted(value)}" for name, value in named.items())
        raise LwjError(f"lwj could not follow a job that may go to several clusters ({given}); name one")
    others = {name: value for name, value in client.items() if name not in named}
    return (others | {"SLURM_CLUSTERS": clusters.pop()}) if clusters else others


def arguments(engine_job: EngineJob) -> list[str]:
    """Slurm prints a name as it is, so a line break in it could pass for a line of its reports."""
    return templates.arguments(engine_job, lambda value: re.sub(r"[\x00-\x1f]", "_", value))


def _as_file_pattern(path: str) -> str:
    """A backslash anywhere in a pattern takes the meaning from its `%`."""
    special = "\\" if "\\" in path else "%"
    return path.replace(special, special * 2)


def status_of(state: str, reason: str) -> Status:
    if state in _WAITING:
        return Status(
            EngineState.HOPELESS if _NEVER.fullmatch(reason) else EngineState.WAITING,
            reason.removeprefix("None"),
        )
    if state == _REVOKED:
        return Status(EngineState.WAITING, state)
    if state in _EXITED or state in _KILLED:
        return Status(EngineState.ENDED, state, was_killed=state in _KILLED)
    return Status(EngineState.RUNNING)

"""What the environment tells of the batch allocation around this process: its end, and its nodes."""

import os
import time

from lwj.places import allocation, is_slurm_invented

# Set for an instance that --on started: epoch seconds, +SECONDS from its start, or empty for no end.
ALLOCATION_END_VARIABLE = "LWJ_ALLOCATION_END"
RENDEZVOUS_VARIABLE = "LWJ_ALLOCATION_MEETING"
# Set if the allocation was sized for one job, which starts even if the nodes were slow to.
ONE_JOB_VARIABLE = "LWJ_ALLOCATION_FOR_ONE_JOB"
ENGINE_JOB_VARIABLE = "LWJ_ALLOCATION_ORDER"
GIVEN_VARIABLES_VARIABLE = "LWJ_ALLOCATION_VARIABLES"  # In a pod, those of --env, as JSON.


def allocation_end() -> float | None:
    """When the engine will end this process, if it has said."""
    text = os.environ.get(ALLOCATION_END_VARIABLE) or os.environ.get("SLURM_JOB_END_TIME", "")
    if not text.removeprefix("+").replace(".", "", 1).isdecimal():
        return None
    return float(text) + (time.time() if text.startswith("+") else 0)


def in_slurm_step() -> bool:
    return "SLURM_STEP_ID" in os.environ and not is_slurm_invented()


def is_task_of_srun_with_pmi() -> bool:
    """An mpiexec inside a step has a size of its own."""
    environ = os.environ
    return (
        in_slurm_step()
        and "PMI_FD" in environ
        and environ.get("PMI_SIZE") == environ.get("SLURM_STEP_NUM_TASKS")
    )


def uncovered_nodes(covered: int) -> str | None:
    """A warning for an instance on so many nodes, if its batch allocation has more."""
    engine = (allocation() or "").partition("-")[0]
    count = os.environ.get("SLURM_JOB_NUM_NODES", "")
    hosts = set(os.environ.get("LSB_MCPU_HOSTS", "").split()[::2])
    nodes = {"slurm": int(count) if count.isdecimal() else 0, "lsf": len(hosts)}.get(engine, 0)
    if nodes <= covered:
        return None
    cause = f"the allocation {allocation()} has {nodes} nodes, and this instance covers {covered}"
    return f"{cause}; lwj start --on {engine} without --size uses them all"

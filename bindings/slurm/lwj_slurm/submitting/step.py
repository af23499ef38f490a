"""The request for a step: what `srun` asks for inside a job."""

from __future__ import annotations

import os
from contextlib import suppress

from lwj.errors import LwjError, quoted
from lwj.idset import IdSet
from lwj.job.fields import LOCAL
from lwj.job.submitter import build_request
from lwj.resource.share import SHARE_VARIABLE
from lwj_slurm import jobs, values
from lwj_slurm.jobs import Job
from lwj_slurm.options import Given, unsupported
from lwj_slurm.submitting import variables
from lwj_slurm.submitting.shape import Shape, Wishes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lwj.client import Body

# srun reads these, so a script may change them. Snakemake deletes them, to start from nothing.
INHERITED = {
    "SLURM_NTASKS": "ntasks",
    "SLURM_NTASKS_PER_NODE": "ntasks-per-node",
    "SLURM_CPUS_PER_TASK": "cpus-per-task",
    "SRUN_CPUS_PER_TASK": "cpus-per-task",
    "SLURM_GPUS_PER_TASK": "gpus-per-task",
    "SLURM_GPU_BIND": "gpu-bind",
    "SLURM_OVERCOMMIT": "overcommit",
    "SLURM_OVERLAP": "overlap",
    "SLURM_EXACT": "exact",
    "SLURM_OPEN_MODE": "open-mode",
    "SLURM_EXPORT_ENV": "export",
    "SRUN_EXPORT_ENV": "export",
    "SLURM_LABELIO": "label",
    "SLURM_KILL_BAD_EXIT": "kill-on-bad-exit",
    "SLURM_MPI_TYPE": "mpi",
}
_NAMES_END = 1 << 17  # A program names its libraries near its start.
_GPU_OPTIONS = ("gres", "gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task", "ntasks-per-gpu")


def request(job: Job, own: Given, inherited: Given, command: list[str]) -> Body:
    """`own` are the options on the command line, and `inherited` those that variables stand for."""
    if not own.keys().isdisjoint(_GPU_OPTIONS):
        inherited.pop("gpus-per-task", None)
    given = Given(inherited | own)
    places = _places(job, given)
    shape = _shape(job, own, given, len(places))
    is_pinned = len(places) == len(shape.tasks)
    parts = [
        {"tasks": tasks, "cores": cpus, "gpus": gpus, "nodes": [places[n]] if is_pinned else places}
        for n, (tasks, cpus, gpus) in enumerate(zip(shape.tasks, shape.cpus, shape.gpus, strict=True))
    ]
    mem = shape.megabytes * values.MEGABYTE or job.mem_per_node
    if job.mem_per_node and mem > job.mem_per_node:
        raise refusal(job, "Memory specification can not be satisfied")
    noted = {
        name: ",".join(map(str, counts)) for name, counts in (("layout", shape.tasks), ("cpus", shape.cpus))
    }
    options, task_environ = _shell_options(given), variables.of_placed_step(own, shape)
    environ = variables.of_step(own, shape, variables.exported(given.get("export", ""), _environ(job)))
    if shape.tasks == [1] and ("mpi" in options or _links_open_mpi(command[0])):
        # lwj serves no lone task, and Open MPI 4 will not run on its own where it finds this variable.
        del task_environ["SLURM_STEP_ID"]
        environ.pop("SLURM_STEP_ID", None)
    fields = {
        "jobid": job.id,
        "parts": parts,
        "overlap": "overlap" in given,
        "on": LOCAL,
        "name": given.get("job-name") or os.path.basename(command[0]) or None,
        "cwd": given.get("chdir"),
        "cores_per_task": max(shape.cpus[0] // shape.tasks[0], 1),
        "mem": -(-mem // min(shape.tasks)) or None,
        "walltime": own.read("time", values.time_limit),
        "environ": environ,
        "task_environ": task_environ,
        "annotations": jobs.as_annotations(Given(own | noted)),
        "options": options,
    }
    return build_request({name: value for name, value in fields.items() if value is not None}, command)


def refusal(job: Job, cause: str) -> LwjError:
    return LwjError(
        f"Unable to create step for job {job.id}: {cause}; scontrol show job {job.id} shows what it has"
    )


def _places(job: Job, given: Given) -> list[int]:
    """Which of the job's nodes the step may use."""
    wanted, excluded = (given.read(option, values.hosts) or [] for option in ("nodelist", "exclude"))
    first = given.read("relative", values.integer) or 0
    places = [place for place, host in enumerate(job.hosts) if place >= first and host not in excluded]
    if wanted:
        if missing := set(wanted) - {job.hosts[place] for place in places}:
            raise refusal(job, f"Requested node {quoted(min(missing))} is not in the job")
        places = [place for place in places if job.hosts[place] in wanted]
    if not places:
        raise refusal(job, "Requested node configuration is not available")
    if "relative" in given and "nodes" in given:
        return places[: (given.read("nodes", values.count_range) or [0])[-1]]
    return places


def _shape(job: Job, own: Given, given: Given, most_nodes: int) -> Shape:
    wishes, asked = Wishes(given), Wishes(own)
    if asked.nodes and min(asked.nodes[0], asked.ntasks or asked.nodes[0]) > most_nodes:
        raise refusal(job, f"Only {most_nodes} of its nodes can be used, and {asked.nodes[0]} were asked for")
    nnodes = min(asked.nodes[-1], most_nodes) if asked.nodes else most_nodes
    # What the job was given for all of its nodes yields to what the step says.
    if asked.tasks_per_node and not asked.ntasks:
        wishes.ntasks = None
    elif asked.ntasks and not asked.tasks_per_node:
        wishes.tasks_per_node = None
    elif wishes.ntasks and wishes.tasks_per_node and not asked.ntasks:
        wishes.ntasks = min(wishes.ntasks, nnodes * wishes.tasks_per_node)
    if wishes.ntasks and asked.tasks_per_node and not asked.nodes:
        nnodes = min(nnodes, -(-wishes.ntasks // asked.tasks_per_node))
    shape = wishes.on(min(nnodes, wishes.ntasks or nnodes))
    if sum(shape.tasks) < (wishes.ntasks or 0):
        raise refusal(job, "More processors requested than permitted")

    cores, gpus = _held(job, "core"), _held(job, "gpu")
    is_strict = asked.cpus_per_task or asked.cpus_per_gpu
    needed = shape.cpus if is_strict else shape.tasks
    if max(needed) > cores and not wishes.is_overcommitted:
        raise refusal(job, "More processors requested than permitted")
    if max(shape.gpus) > gpus:
        raise refusal(job, "Invalid generic resource (gres) specification")
    own_gpus = shape.gpus if wishes.names_gpus or wishes.tasks_per_gpu else [gpus] * len(shape.tasks)
    return wishes.sized(shape.tasks, [min(cpus, cores) for cpus in shape.cpus], own_gpus)


def _held(job: Job, resource: str) -> int:
    """How many of these the job has on each of its nodes."""
    return min(len(IdSet.parse(node["children"].get(resource, ""))) for node in job.listing["R_lite"])


def _environ(job: Job) -> dict[str, str]:
    """Beside a share, lwj would take the script's MASTER_ADDR and the like for its own, and drop them."""
    environ = {name: value for name, value in os.environ.items() if name and name != SHARE_VARIABLE}
    if environ.get("OMP_NUM_THREADS") == str(_held(job, "core")):  # lwj set it, for the script.
        del environ["OMP_NUM_THREADS"]
    return environ | variables.of_running_job(job)


def _links_open_mpi(program: str) -> bool:
    for folder in [""] if "/" in program else os.get_exec_path():
        if os.path.isfile(path := os.path.join(folder, program)):
            with suppress(OSError), open(path, "rb") as file:
                return b"libmpi.so.40\0" in file.read(_NAMES_END)
    return False


def _shell_options(given: Given) -> dict[str, object]:
    options: dict[str, object] = {"torch": "off"}
    binding = given.get("gpu-bind", "").removeprefix("verbose,")
    if binding.startswith(("per_task", "single")) or ("gpus-per-task" in given and binding != "none"):
        options["gpubind"] = "per-task"
    if given.get("kill-on-bad-exit", "0") != "0":
        options["exit-on-error"] = True
    mpi = given.get("mpi", "pmi2")
    if mpi.startswith(("pmix", "openmpi")):
        options["mpi"] = mpi.partition("_")[0]
    elif mpi == "none":
        options["no-pmi-server"] = True
    elif mpi != "pmi2":
        raise unsupported(f"--mpi {quoted(mpi)}", "use pmi2, pmix, openmpi or none")
    return options

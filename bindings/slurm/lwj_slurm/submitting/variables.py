"""The environment of a job or a step: what `--export` lets through, and the invented variables.

Values in `{{ }}` are known only once it has been placed. The broker fills them in, for each task.
"""

import os
import re
import sys
from collections.abc import Mapping, Sequence

from lwj import places
from lwj.host.slurm_front import with_front
from lwj_slurm import values
from lwj_slurm.jobs import PARTITION, Job, user
from lwj_slurm.options import Given
from lwj_slurm.submitting.shape import Shape, Wishes

_OF_A_TASK = {
    "SLURM_PROCID": "{{taskid}}",
    "SLURM_LOCALID": "{{localid}}",
    "SLURM_NODEID": "{{nodeid}}",
    "SLURM_GTIDS": "{{taskids}}",
    "SLURMD_NODENAME": "{{host}}",
}
# The options that a job finds again as they were given.
_ECHOED = {
    "account": "SLURM_JOB_ACCOUNT",
    "qos": "SLURM_JOB_QOS",
    "reservation": "SLURM_JOB_RESERVATION",
    "dependency": "SLURM_JOB_DEPENDENCY",
    "export": "SLURM_EXPORT_ENV",
    **{
        name: f"SLURM_{name.upper().replace('-', '_')}"
        for name in (
            *("cpus-per-task", "cpus-per-gpu", "gpus", "gpus-per-node", "gpus-per-task", "gpu-bind"),
            *("ntasks-per-node", "ntasks-per-gpu", "ntasks-per-core", "ntasks-per-socket"),
        )
    },
}
# What a login would set, and what lwj's own commands need to find their files.
_ALWAYS_EXPORTED = ("HOME", "USER", "LOGNAME", "SHELL", "XDG_STATE_HOME", "XDG_CONFIG_HOME")


def front_folder() -> str:
    return os.path.dirname(os.path.abspath(sys.argv[0]))


def exported(export: str, environ: Mapping[str, str]) -> dict[str, str]:
    """`ALL`, `NONE`, or a list of names and `NAME=VALUE`, with `ALL` anywhere. Quotes guard commas."""
    items = re.findall(r"""(?:"[^"]*"|'[^']*'|[^,])+""", export) or ["ALL"]
    if "ALL" in map(str.upper, items):
        chosen = dict(environ)
    else:
        chosen = {"PATH": places.DEFAULT_PATH} | {
            name: value
            for name, value in environ.items()
            if name in _ALWAYS_EXPORTED or name in items or name.startswith(("SLURM_", "LWJ_"))
        }
    return chosen | dict(item.split("=", 1) for item in items if item.find("=") > 0)


def of_job(given: Given, shape: Shape, name: str, indexes: Sequence[int] | None) -> dict[str, str]:
    wishes, nnodes = Wishes(given), len(shape.tasks)
    has_tasks = wishes.ntasks or wishes.tasks_per_node
    found = {
        "ENVIRONMENT": "BATCH",
        "SLURM_CLUSTER_NAME": places.INVENTED_CLUSTER,
        "SLURM_JOB_NAME": name,
        "SLURM_JOB_PARTITION": (given.words("partition") or [PARTITION])[0],
        "SLURM_JOB_USER": user(),
        "SLURM_JOB_UID": os.geteuid(),
        "SLURM_JOB_GID": os.getegid(),
        "SLURM_SUBMIT_DIR": os.getcwd(),
        "SLURM_SUBMIT_HOST": os.uname().nodename,
        "SLURM_PRIO_PROCESS": os.nice(0),
        **dict.fromkeys(("SLURM_JOB_NUM_NODES", "SLURM_NNODES"), nnodes),
        **dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS"), sum(shape.tasks) if has_tasks else None),
        "SLURM_TASKS_PER_NODE": values.show_counts(shape.tasks),
        "SLURM_JOB_CPUS_PER_NODE": values.show_counts(shape.cpus),
        "SLURM_CPUS_ON_NODE": shape.cpus[0],
        "SLURM_GPUS_ON_NODE": max(shape.gpus) or None,
        "SLURM_MEM_PER_NODE": wishes.mem or None,
        "SLURM_MEM_PER_CPU": wishes.mem_per_cpu or None,
        "SLURM_MEM_PER_GPU": wishes.mem_per_gpu or None,
        "SLURM_OVERCOMMIT": 1 if wishes.is_overcommitted else None,
        "SLURM_OPEN_MODE": given.get("open-mode", "")[:1] or None,
        **{variable: given.get(option) for option, variable in _ECHOED.items()},
    }
    if indexes:
        found |= {
            "SLURM_ARRAY_TASK_COUNT": len(indexes),
            "SLURM_ARRAY_TASK_MIN": indexes[0],
            "SLURM_ARRAY_TASK_MAX": indexes[-1],
            "SLURM_ARRAY_TASK_STEP": indexes.step if isinstance(indexes, range) else 1,
        }
    return {name: str(value) for name, value in found.items() if value is not None}


def of_placed_job(shape: Shape, *, is_array: bool) -> dict[str, str]:
    found = _OF_A_TASK | {"HOSTNAME": "{{host}}"}
    found |= dict.fromkeys(("SLURM_JOB_ID", "SLURM_JOBID"), "{{id}}")
    found |= dict.fromkeys(("SLURM_JOB_NODELIST", "SLURM_NODELIST"), "{{hosts}}")
    if is_array:
        found |= {"SLURM_ARRAY_JOB_ID": "{{array}}", "SLURM_ARRAY_TASK_ID": "{{index}}"}
    return found | ({"SLURM_JOB_GPUS": "{{gpus}}"} if max(shape.gpus) else {})


def of_step(given: Given, shape: Shape, environ: Mapping[str, str]) -> dict[str, str]:
    """`environ` with the step's own figures in place of the job's."""
    ntasks, nnodes, tasks = str(sum(shape.tasks)), str(len(shape.tasks)), values.show_counts(shape.tasks)
    found = {
        name: value
        for name, value in environ.items()
        if name not in ("SLURM_GPUS_ON_NODE", "SLURM_STEP_GPUS")
    }
    found |= {variable: given[option] for option, variable in _ECHOED.items() if option in given}
    found |= {
        "SLURM_STEP_NUM_TASKS": ntasks,
        "SLURM_STEP_NUM_NODES": nnodes,
        "SLURM_STEP_TASKS_PER_NODE": tasks,
    }
    if "preserve-env" not in given:
        found |= {
            "SLURM_NTASKS": ntasks,
            "SLURM_NPROCS": ntasks,
            "SLURM_NNODES": nnodes,
            "SLURM_TASKS_PER_NODE": tasks,
        }
    if gpus := max(shape.gpus):
        found["SLURM_GPUS_ON_NODE"] = str(gpus)
    return with_front(found, front_folder())


def of_placed_step(given: Given, shape: Shape) -> dict[str, str]:
    found = _OF_A_TASK | dict.fromkeys(("SLURM_STEP_ID", "SLURM_STEPID"), "{{step}}")
    found["SLURM_STEP_NODELIST"] = "{{hosts}}"
    if not {"exact", "exclusive", "cpus-per-task"}.isdisjoint(given):
        found["SLURM_CPUS_ON_NODE"] = "{{cores}}"
    return found | ({"SLURM_STEP_GPUS": "{{gpus}}"} if max(shape.gpus) else {})


def of_running_job(job: Job) -> dict[str, str]:
    """For a step, which `--jobid` may start from outside its job."""
    found = {"SLURM_CLUSTER_NAME": places.INVENTED_CLUSTER, "SLURM_JOB_NUM_NODES": str(len(job.hosts))}
    found |= dict.fromkeys(("SLURM_JOB_ID", "SLURM_JOBID"), str(job.id))
    return found | dict.fromkeys(("SLURM_JOB_NODELIST", "SLURM_NODELIST"), ",".join(job.hosts))

"""The stages that a job's options add to its life."""

from __future__ import annotations

import os
import resource

from lwj.errors import LwjError
from lwj.job import templates
from lwj.messages.launch import Fence
from lwj_shell.features import epilogs, openmpi, script
from lwj_shell.features.ports import Port
from lwj_shell.job import ShellJob
from lwj_shell.starting import environment, pytorch
from lwj_shell.tasks.spawn import TaskSetup

_DESCRIPTORS_PER_TASK = 4  # Its stdout, its stderr and both ends of its PMI socket.
_SPARE_DESCRIPTORS = 16
_LOOPBACK = "127.0.0.1"


def add_to(job: ShellJob) -> None:
    fields, options = job.fields, job.options
    if len(job.tasks) > 1:
        job.preparations.append(_check_descriptors)
    if "templated-variables" in fields or "snapshot" in fields:
        _add_for_sweep(job)
    if "by-task" in fields:
        _set_up_tasks(job)
    if "script" in fields:
        script.add_to(job)
    if options.get("cpu-affinity"):
        _bind(job, per_task=options["cpu-affinity"] == "per-task")
    if job.memory_limit:
        job.preparations.append(_make_cgroup)
    if pytorch.wants_port(fields, job.node_allocation):
        job.preparations.append(_agree_on_master)
    if fields["ntasks"] > 1 and not options.get("no-pmi-server"):
        job.preparations.append(openmpi.prepare)
    if fields.get("epilog.post"):
        job.postscripts += (epilogs.run_postscript,)
    if "plugins" in fields:
        from lwj_shell.features.plugins import Plugins

        Plugins(job)
    if fields.get("epilog.pre"):
        job.finalizers += [ShellJob.spool_output, epilogs.run_epilog]


def _check_descriptors(job: ShellJob) -> None:
    """Refuse before any task runs, and before other jobs find the shell without a descriptor."""
    wanted = len(job.tasks) * (_DESCRIPTORS_PER_TASK + bool(job.fields.get("stdin")))
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    free = max(limit - len(os.listdir("/proc/self/fd")) - _SPARE_DESCRIPTORS, 0)
    if wanted > free:
        shortage = f"{len(job.tasks)} tasks need {wanted} file descriptors, and {free} are free"
        raise LwjError(f"{shortage}; raise ulimit -n or run fewer tasks on a node")
    job.prepare()


def _add_for_sweep(job: ShellJob) -> None:
    if "snapshot" in job.fields and job.node_allocation.rank:
        from lwj_shell.features import snapshots

        job.preparations.append(snapshots.prepare)
    values = templates.values_of(job.fields)
    for name in map(os.fsencode, job.fields.get("templated-variables", ())):
        if name in job.environ:
            job.environ[name] = os.fsencode(templates.fill(os.fsdecode(job.environ[name]), values))


def _set_up_tasks(job: ShellJob) -> None:
    for task, own in job.fields["by-task"].items():
        job.setups[int(task)] = TaskSetup(own.get("environ", {}), own.get("cwd"))


def _bind(job: ShellJob, per_task: bool) -> None:
    known = job.node.inventory.cpus or sorted(job.node.cpus)
    cpus = [known[core % len(known)] for core in job.node_allocation.cores]
    for local, task in enumerate(job.tasks):
        first, end = (position * len(cpus) // len(job.tasks) for position in (local, local + 1))
        own = cpus[first : max(end, first + 1)] if per_task else cpus
        job.setups[task] = job.setups.get(task, TaskSetup())._replace(cpus=own)


def _make_cgroup(job: ShellJob) -> None:
    if parent := job.node.delegated_cgroup:
        from lwj_shell.tracking.cgroup import JobGroup

        job.cgroup = JobGroup(parent, job.tag, job.memory_limit)
        job.cleanups += (job.cgroup.remove,)
    job.prepare()


def _agree_on_master(job: ShellJob) -> None:
    """The first node picks PyTorch's address and port, and the others learn them through a fence."""

    def agreed(variables: dict[str, str]) -> None:
        if job.fields["ntasks"] == 1:  # It may start workers itself, on a port that its submitter chose.
            ports = dict.fromkeys(pytorch.LAUNCHER_PORTS, variables["MASTER_PORT"])
            job.environ = environment.encode(ports) | job.environ
        if pytorch.wants_ranks(job.fields, job.node_allocation):
            job.environ |= environment.encode(variables)
        job.prepare()

    allocation = job.start_request.allocation
    master = {}
    if job.node_allocation == allocation[0]:
        port = Port()
        job.cleanups += (port.release,)
        address = job.node.configuration.address if len(allocation) > 1 else _LOOPBACK
        if address == _LOOPBACK:  # Workers on other hosts need the address at which they reach this one.
            address = job.fields.get("root-address", address)
        master = {"MASTER_ADDR": address, "MASTER_PORT": str(port.number)}
    if len(allocation) == 1:
        agreed(master)
    else:
        job.on_fence = agreed
        job.node.report(Fence(job.start_request.job, job.start_request.attempt, master))

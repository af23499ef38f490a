"""`lwj start`. It stays beside the instance as CMD's parent, and the brokers end if it is killed."""

import os
from contextlib import suppress
from typing import Any

from lwj.client import SCHEME, Client
from lwj.client.stopping import stop_instance
from lwj.errors import LwjError, counted, printable, quoted
from lwj.host.allocation import (
    ALLOCATION_END_VARIABLE,
    RENDEZVOUS_VARIABLE,
    allocation_end,
    is_task_of_srun_with_pmi,
    uncovered_nodes,
)
from lwj.idset import IdSet
from lwj.instance import INSTANCE_OPTIONS, UNRUN, UNWAITED_FAILURES, start_broker
from lwj.job.fields import CLUSTERS, LOCAL, REQUEST_FIELDS, RESOURCES
from lwj.options import Option
from lwj.resource.share import SHARE_VARIABLE
from lwj_cmd import programs
from lwj_cmd.command import DRY_RUN, INSTANCES, Given, command
from lwj_cmd.supervision import (
    Interrupted,
    be_stoppable_in_a_container,
    hold_signals,
    interruptible,
    supervise,
)
from lwj_cmd.terminal import STDERR, say, warn

_MOST_NAMED = 5
# These told the brokers that they were a launcher's tasks. CMD is not one.
_LAUNCHER_VARIABLES = (
    "PMI_",
    "PMIX_",
    RENDEZVOUS_VARIABLE,
    "OMPI_COMM_WORLD_",
    "SLURM_STEP_NUM_TASKS",
    "FLUX_JOB_",
    "FLUX_TASK_",
    "FLUX_NODE_ID",
    "FLUX_LOCAL_RANKS",
)
_AS_FOR_A_JOB: dict[str, dict[str, Any]] = {
    "size": {"section": RESOURCES, "mistakes": ("N", "n", "nodes", "nnodes")},
    "cores": {"section": RESOURCES, "letter": "c", "mistakes": ("cpus", "cores-per-task")},
    "gpus": {"section": RESOURCES, "letter": "g", "mistakes": ("gres", "G", "gpus-per-task")},
    "fake_gpus": {"section": RESOURCES},
    "mem": {"section": RESOURCES},
    "gpu_discovery": {"section": RESOURCES},
}
_FOR_ENGINES = (
    Option(
        "walltime",
        "with --on, how long an allocation to ask for",
        REQUEST_FIELDS["walltime"].kind,
        letter="T",
        section=CLUSTERS,
    ),
    REQUEST_FIELDS["engine_arg"],
    REQUEST_FIELDS["gpu_provider"],
    DRY_RUN,
)


@command(
    "[CMD...]",
    *(option.replace(**_AS_FOR_A_JOB.get(option.name, {})) for option in INSTANCE_OPTIONS),
    Option("no_wait", "end with CMD, and kill the jobs that are left", default=False),
    Option("detach", "print the instance's URI and return; lwj stop ends it", letter="d", default=False),
    Option(
        "on",
        "run in an allocation of --size nodes on slurm, k8s or lsf",
        REQUEST_FIELDS["on"].kind,
        section=CLUSTERS,
    ),
    *_FOR_ENGINES,
    section=INSTANCES,
    place=1,
    examples={
        "lwj start --fake-gpus 8": "Open a shell in an instance that pretends to have eight GPUs",
        "lwj start --on slurm --size 2 --gpus 4 ./sweep.sh": "Run a script's jobs in one Slurm allocation",
        "export FLUX_URI=$(lwj start --detach --state-dir state)": "Start one in the background, and use it",
    },
)
def main(given: Given) -> int:
    """Run CMD, or a shell, in a new instance.

    After CMD, the jobs that can still run are finished, and the exit code is CMD's, or 1 if a job that
    nobody waited for has failed or could not run. Results that nobody has seen are kept. A CMD of one word
    may be a shell line. Under mpiexec, srun --mpi=pmi2 or lwj run, all copies form one instance, and CMD runs
    on rank 0.
    """
    return run_instance(given)


def run_instance(given: Given, kept: tuple[str, ...] = (), *, as_wreck: bool = False) -> int:
    """CMD keeps those of the launcher's variables that `kept` names. Wreck's exit code is CMD's alone."""
    if "fake_gpus" in given and given.keys() & {"gpus", "gpu_discovery"}:
        raise LwjError("--fake-gpus stands in for real ones; leave out --gpus and --gpu-discovery")
    if given.get("on", LOCAL) != LOCAL:
        from lwj_cmd.engines.instance import start_on_engine

        return start_on_engine(given, _argv(given))
    for option in _FOR_ENGINES:
        if option.name in given:
            raise LwjError(f"--{option.flag} is for an allocation; add --on ENGINE, or drop it")
    if is_task_of_srun_with_pmi() and not given.keys() & {"size", "detach"}:
        from lwj_cmd.engines.instance import start_under_srun

        if (code := start_under_srun(given)) is not None:
            return code
    _mind_the_allocation(given)
    if given["detach"]:
        if given.operands:
            raise LwjError(f"--detach runs no command, but got {quoted(given.operands[0])}; drop one of them")
        say(start_broker(given)["uri"])
        return 0
    be_stoppable_in_a_container()
    broker = start_broker({**given, "starter": os.getpid()})
    hold_signals()
    if broker["rank"] != 0:
        return supervise(broker["pid"])[0]
    if not given.operands and os.isatty(0) and os.isatty(STDERR):
        warn(f"{given.prog}: this shell is in a new instance, which ends when you exit or log out")
    code, interrupted = _run(given, broker["uri"], kept)
    wait = not (interrupted or given["no_wait"])
    interruption, has_unfinished_jobs = _finish(
        broker, wait=wait, resumable="state_dir" in given, tell=not as_wreck
    )
    return interruption or code or int(has_unfinished_jobs)


def _mind_the_allocation(given: Given) -> None:
    environ = os.environ
    if ALLOCATION_END_VARIABLE in environ:
        # Instances inside this one start later, so they must get the end as a time of day.
        environ[ALLOCATION_END_VARIABLE] = str(allocation_end() or "")
    elif SHARE_VARIABLE not in environ and environ.get("PMI_RANK", "0") == "0":
        counts = (environ.get(name, "") for name in ("PMI_SIZE", "SLURM_STEP_NUM_NODES"))
        covered = min((int(count) for count in counts if count.isdecimal()), default=1)
        if uncovered := uncovered_nodes(covered):
            warn(f"{given.prog}: warning: {uncovered}")


def _argv(given: Given) -> list[str]:
    argv = given.operands or [os.environ.get("SHELL") or "/bin/sh"]
    if len(argv) == 1 and not os.path.isfile(argv[0]) and not argv[0].replace("-", "_").isidentifier():
        return ["/bin/sh", "-c", *argv]
    return argv


def _run(given: Given, uri: str, kept: tuple[str, ...]) -> tuple[int, bool]:
    environ = {name: value for name, value in os.environ.items() if not name.startswith(_LAUNCHER_VARIABLES)}
    environ |= {name: os.environ[name] for name in kept if name in os.environ}
    environ["FLUX_URI"] = uri
    if "config" in given:
        environ["LWJ_CONFIG"] = os.path.abspath(given["config"])
    argv = _argv(given)
    try:
        return supervise(programs.spawn(argv, environ))
    except OSError as error:
        return programs.report_failure(given.prog, argv, error), False


def _explain_the_wait(client: Client) -> None:
    """Without this message, the wait looks like a hang to somebody who has just typed `exit`."""
    if os.isatty(STDERR) and client.call("job.counts", repeatable=True)["running"]:
        warn("lwj start: waiting for the jobs that can still run; Ctrl-C kills them")


def _report_unfinished_jobs(client: Client, *, has_waited: bool) -> bool:
    """Returns whether there are any. Jobs that the user has cut short do not count."""
    summary = client.call("instance.summary", repeatable=True)
    failed, unrun = IdSet.parse(summary["failed"]), summary["unrun"] if has_waited else 0
    if failed.ranges:
        named = f"{IdSet(failed.ranges[:_MOST_NAMED])}{',...' * (len(failed.ranges) > _MOST_NAMED)}"
        (first,) = client.call("job.list", {"jobs": {"ids": str(failed.ranges[0].start)}})["jobs"]
        why = printable(first["reason"] or f"exit code {first['exit_code']}")
        warn(f"lwj start: {counted(len(failed), 'job')} {UNWAITED_FAILURES} ({named}); the first: {why}")
    if unrun:
        warn(f"lwj start: {counted(unrun, 'job')} {UNRUN}")
    return bool(failed.ranges or unrun)


def _finish(broker: dict[str, Any], *, wait: bool, resumable: bool, tell: bool) -> tuple[int, bool]:
    """End the instance, after its jobs if we `wait`.

    Returns the exit code of a signal that cut that short, or 0, and whether any jobs were left over.
    """
    code, has_unfinished_jobs = 0, False
    with suppress(LwjError):  # It has been stopped already, or has died.
        try:
            if wait:
                with interruptible(), Client(broker["uri"]) as client:
                    _explain_the_wait(client)
                    client.call("instance.settle", repeatable=True)
        except Interrupted as interruption:
            code = interruption.exit_code
        with Client(broker["uri"]) as client:
            has_unfinished_jobs = tell and _report_unfinished_jobs(client, has_waited=wait and not code)
            stop_instance(client, force=True)
        return code, has_unfinished_jobs
    status = os.waitpid(broker["pid"], 0)[1]
    # The first broker's fate says nothing if another took over. That one removes its socket as it ends.
    was_replaced = (
        resumable and os.WIFSIGNALED(status) and not os.path.exists(broker["uri"].removeprefix(SCHEME))
    )
    if status and not was_replaced:
        cause = f"signal {os.WTERMSIG(status)}" if os.WIFSIGNALED(status) else "an error"
        remedy = (
            "start it again to resume its jobs" if resumable else "with --state-dir, its jobs can be resumed"
        )
        raise LwjError(f"the instance was ended by {cause}; {remedy}")
    return code, has_unfinished_jobs

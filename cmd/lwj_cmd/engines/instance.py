"""`lwj start --on ENGINE`: a whole instance in one allocation.

The allocation is a job of a small instance here, which lasts as long as this command.
"""

import os
import shlex
import signal
import sys
from contextlib import suppress
from typing import Any

from lwj import places
from lwj.attached import feeder
from lwj.attached.interrupts import Detached, Interrupts
from lwj.client import Client
from lwj.client.stopping import stop_instance
from lwj.errors import LwjError, printable
from lwj.host.allocation import ALLOCATION_END_VARIABLE
from lwj.instance import arguments, start_broker, with_absolute_paths
from lwj.isolated import python_command
from lwj.job import typos, views
from lwj.job.submitter import build_request, submission
from lwj.job.totals import totals
from lwj.output.follower import Follower
from lwj.settings import Settings, load_settings
from lwj_cmd.attached.session import AttachedSession
from lwj_cmd.command import Given
from lwj_cmd.dry_run import show_plan
from lwj_cmd.terminal import warn

_SET_BY_THE_ALLOCATION = ("size", "cores", "gpus")
# The other defaults are for the instance's jobs.
_USUAL = ("engine_arg", "gpu_provider")
_FOR_A_NEW_ALLOCATION = {"walltime": "-T", "engine_arg": "--engine-arg", "dry_run": "--dry-run"}


def start_on_engine(given: Given, argv: list[str]) -> int:
    """`argv` runs CMD."""
    engine = given["on"]
    if given["detach"]:
        raise LwjError(f"an instance on {engine} cannot be reached from here; give a command, not --detach")
    options = dict(given) if engine == "k8s" else with_absolute_paths(dict(given))
    settings = load_settings(given)
    if given["gpus"]:
        settings.require_gpus("leave out --gpus")
    if (places.allocation() or "").startswith(f"{engine}-"):
        from lwj_cmd.engines.allocation import fill

        for name, flag in _FOR_A_NEW_ALLOCATION.items():
            if name in given:
                raise LwjError(
                    f"{flag} is for a new allocation, but this is in {places.allocation()}; drop it"
                )
        return fill(engine, given, settings, _flags(options, "size"))
    if engine == "k8s":
        options["rm"] = True  # A folder would go with its pod.
    flags = _flags(options, *_SET_BY_THE_ALLOCATION, *(["config"] if engine == "k8s" else []))
    request = _request(given, settings, argv, flags)
    if not given.operands and not given["dry_run"]:
        return _interact(given, settings, request, flags)
    local: dict[str, Any] = {"config": given["config"], "gpus": 0, "rm": True, "starter": os.getpid()}
    for name in [name for name in os.environ if name.startswith("PMI_")]:
        del os.environ[name]  # This local instance must not join a launcher's job.
    uri = start_broker(local)["uri"]
    try:
        with Client(uri) as client:
            if given["dry_run"]:
                return show_plan(client, request, use_defaults=False)
            return _follow(given, client, request)
    finally:
        with suppress(LwjError), Client(uri) as client:
            stop_instance(client, force=True)


def start_under_srun(given: Given) -> int | None:
    """Where a step has the whole allocation, its instance is to own what `--on slurm` would find.

    Returns the exit code, or None if this task is to go on and start a broker itself.
    """
    from lwj.engines.slurm_steps import allocation_of_whole_step
    from lwj_cmd.engines.allocation import fill

    if not (whole := allocation_of_whole_step()):
        return None
    environ = os.environ
    if int(environ["PMI_SIZE"]) == len(whole.shares) and not whole.may_have_unrequested_gpus:
        environ["SLURM_MEM_PER_NODE"] = str(whole.shares[environ["SLURMD_NODENAME"]].megabytes)
        environ[ALLOCATION_END_VARIABLE] = str(whole.end or "")
        return None
    # A task may be confined to its own cores and GPUs, so it takes new steps to reach all of a node's.
    if environ["PMI_RANK"] != "0":
        return 0
    return fill("slurm", given, load_settings(given), _flags(with_absolute_paths(dict(given))))


def _flags(options: dict[str, Any], *left_out: str) -> list[str]:
    kept = {name: value for name, value in options.items() if name not in left_out}
    return arguments(kept) + ["--no-wait"] * ("no_wait" in options)


def _request(given: Given, settings: Settings, argv: list[str], flags: list[str]) -> dict[str, Any]:
    """A task for each node, with a core for each of its GPUs unless --cores says."""
    gpus = given["gpus"] or 0
    usual = {name: value for name, value in settings.job_defaults().items() if name in _USUAL}
    shape = {"ntasks": given["size"], "nnodes": given["size"], "cores_per_task": given["cores"] or gpus or 1}
    request = build_request(
        {**usual, **given, **shape, "gpus_per_task": gpus, "engine_instance": flags}, argv
    )
    typos.check(request)
    if given.operands and feeder.has_input():
        request["stdin"] = True
    if "config" in given:
        request["environ"]["LWJ_CONFIG"] = os.path.abspath(given["config"])
    return request


def _follow(given: Given, client: Client, request: dict[str, Any]) -> int:
    interrupts = Interrupts(client.uri)
    signal.signal(signal.SIGHUP, lambda *_: sys.exit(128 + signal.SIGHUP))
    try:
        follower = Follower(client, submission=submission(request, use_defaults=False), attached=True)
        interrupts.aim_at(follower.id)
        session = AttachedSession(given.prog, follower)
        session.converse(client.uri)
        code = session.conclude()
        if code and "state_dir" in given and os.path.isdir(given["state_dir"]):
            # A plain `lwj jobs` would show the default instance's, which may have the same ids.
            folder = printable(shlex.quote(given["state_dir"]))
            warn(f"{given.prog}: to see this instance's jobs, run lwj --state-dir {folder} jobs")
        return code
    except Detached as detached:
        return detached.exit_code


def _interact(given: Given, settings: Settings, request: dict[str, Any], flags: list[str]) -> int:
    """A shell needs the terminal, which only Slurm's salloc can carry to the nodes."""
    if given["on"] != "slurm":
        remedy = "give a command" + ", or run this inside bsub -Is" * (given["on"] == "lsf")
        raise LwjError(f"there is no terminal on {given['on']} for a shell; {remedy}")
    from lwj.engines import admission, slurm
    from lwj.engines.engine import EngineJob

    job = admission.admit(request, settings) | views.job_of(request)
    engine_job = EngineJob("lwj", job | totals(job))
    inside = python_command("lwj_cmd", "start", "--on=slurm", *flags)
    try:
        os.execvpe("salloc", ["salloc", *slurm.arguments(engine_job), *inside], engine_job.environ)
    except FileNotFoundError:
        raise LwjError("there is no salloc on the PATH; run this on the cluster's login node") from None

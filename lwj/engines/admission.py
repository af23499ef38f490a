"""Checking a request for an engine, and fixing the settings under which it will be sent."""

import os
import re
from typing import Any

from lwj.engines import templates
from lwj.engines.kubeconfig import present_context
from lwj.engines.registry import batch_engine
from lwj.engines.slurm import for_one_cluster
from lwj.errors import LwjError, quoted
from lwj.job.fields import LOCAL_ONLY, with_flag
from lwj.settings import Settings

_DOMAIN = re.compile(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?")


def admit(request: dict[str, Any], settings: Settings) -> dict[str, Any]:
    """The job keeps its engine's settings, so that a later broker looks for it in the same place."""
    name = request["on"]
    for field in with_flag(LOCAL_ONLY):
        if request.get(field.name):
            raise LwjError(f"--{field.flag} works only in this instance, not on {name}; use --on local")
    gpus = request.get("gpus_per_task", 0)
    if gpus % 1 or (request.get("gpu_mem") and not gpus):
        remedy = f"ask for -g 1, or share GPUs inside lwj start --on {name}"
        raise LwjError(f"{name} gives out whole GPUs, not a share of one; {remedy}")
    request.pop("gpu_mask", None)
    if (client := request.pop("slurm_environ", None)) and name == "slurm":
        request["slurm_environ"] = for_one_cluster(client)
    chosen = settings.table(f"engines.{name}")
    if name == "k8s":
        _admit_to_kubernetes(request, settings, chosen)
    else:
        for key in ("arguments", "gpu-arguments"):
            templates.check(
                chosen[key], f"[engines.{name}] {key} in {settings.origin(f'engines.{name}.{key}')}"
            )
        arguments = (*chosen["arguments"], *chosen["gpu-arguments"], *request.get("engine_arg", ()))
        for argument in filter(batch_engine(name).unfollowable.fullmatch, arguments):
            raise LwjError(
                f"lwj could not follow a job that {name} gets with {quoted(argument)}; leave it out"
            )
    return {"engine": chosen}


def _admit_to_kubernetes(request: dict[str, Any], settings: Settings, chosen: dict[str, Any]) -> None:
    if arguments := request.get("engine_arg"):
        cause = f"Kubernetes has no command line for --engine-arg {quoted(arguments[0])}"
        raise LwjError(f"{cause}; set node-selector or pod-template under [engines.k8s]")
    provider = chosen["gpu-provider"] = request.get("gpu_provider", chosen["gpu-provider"])
    if not _DOMAIN.fullmatch(provider):
        raise LwjError(
            f"the GPU provider {quoted(provider)} is no domain; give one like nvidia.com or amd.com"
        )
    context = present_context(request.get("environ", os.environ), request.get("cwd", "/"))
    chosen["context"] = list(context._replace(namespace=chosen["namespace"] or context.namespace))
    if path := chosen["pod-template"]:
        from lwj.engines.manifest import read_template

        folder = os.path.dirname(settings.origin("engines.k8s.pod-template"))
        chosen["pod-template"] = read_template(os.path.join(folder, os.path.expanduser(path)))

"""An engine job as a Kubernetes Indexed Job, with a pod for each node. Pure, and in need of no client."""

import copy
import json
from typing import Any

from lwj import __version__, textfile
from lwj.engines import rendezvous
from lwj.engines.engine import MARGIN_SECONDS, EngineJob
from lwj.errors import LwjError, quoted
from lwj.host.allocation import (
    ALLOCATION_END_VARIABLE,
    ENGINE_JOB_VARIABLE,
    GIVEN_VARIABLES_VARIABLE,
    RENDEZVOUS_VARIABLE,
)
from lwj.isolated import python_command
from lwj.job.fields import NOT_FOR_PODS
from lwj.job.surroundings import given_folder, given_variables

OURS = {"app.kubernetes.io/managed-by": "lwj"}
TAG_LABEL = "lwj/tag"
CONTAINER_ANNOTATION = "lwj/container"
INDEX_ANNOTATION = "batch.kubernetes.io/job-completion-index"
DEFAULT_IMAGE = f"lwj:{__version__}"  # As deploy/Dockerfile builds it.
TERMINATION_LOG = "/dev/termination-log"
TERMINATION_BYTES = 4096  # The most that Kubernetes keeps of it.
EXTRA = "install it with: pip install 'lwj[k8s]'"

_CONTAINER_NAME = "lwj"
_INVITATION_VOLUME = "lwj-invitation"
_INVITATION_FOLDER = "/etc/lwj-invitation"
_INVITATION_KEY = "invitation"
_VARIABLES_KEY = "variables"
_KEPT_SECONDS = 7 * 86400  # For a broker that is down when the job ends. A live one removes it at once.
# A pod's deadline runs while its image is pulled. A job's own walltime is enforced inside, from its start.
_STARTING_SECONDS = 3600


def read_template(path: str) -> dict[str, Any]:
    """A Pod or a pod template, in JSON or YAML."""
    text = textfile.read(path)
    try:
        template = json.loads(text)
    except ValueError:
        template = _from_yaml(text, path)
    spec = template.get("spec") if isinstance(template, dict) else None
    containers = spec.get("containers", []) if isinstance(spec, dict) else None
    if not isinstance(containers, list) or not all(isinstance(each, dict) for each in containers):
        raise LwjError(f"{quoted(path)} is no pod template; it needs a spec, whose containers are a list")
    return {"metadata": template.get("metadata") or {}, "spec": spec}


def _from_yaml(text: str, path: str) -> Any:
    try:
        import yaml
    except ImportError:
        raise LwjError(f"{quoted(path)} is no JSON, and YAML needs the k8s extra; {EXTRA}") from None
    try:
        return json.loads(json.dumps(yaml.safe_load(text), default=str))
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise LwjError(f"{quoted(path)} is no valid YAML: {' '.join(str(error).split())}") from None


def job(engine_job: EngineJob) -> dict[str, Any]:
    labels = {**OURS, TAG_LABEL: engine_job.tag}
    metadata: dict[str, Any] = {"name": engine_job.tag, "labels": labels}
    if namespace := engine_job.settings["namespace"]:
        metadata["namespace"] = namespace
    if name := engine_job.job.get("name"):
        metadata["annotations"] = {"lwj/name": name.encode(errors="replace").decode()}
    try:
        pod = _pod(engine_job, labels)
    except (AttributeError, TypeError):
        raise LwjError(
            "the pod template has a value of the wrong type; try kubectl apply --dry-run"
        ) from None
    spec = {
        "completionMode": "Indexed",
        "completions": engine_job.nodes,
        "parallelism": engine_job.nodes,
        "backoffLimit": 0,  # Nothing runs twice unless lwj's own retries say so.
        "ttlSecondsAfterFinished": _KEPT_SECONDS,
        "template": pod,
    }
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def secret_data(engine_job: EngineJob) -> dict[str, str]:
    """What its pods need, and its manifest must not show. With none, it has no Secret."""
    if engine_job.is_for_workers:
        return {_INVITATION_KEY: engine_job.invitation}
    variables = given_variables(engine_job.job)
    return {_VARIABLES_KEY: json.dumps(variables)} if variables else {}


def secret(engine_job: EngineJob, job_uid: str) -> dict[str, Any]:
    """Its Job owns it, so Kubernetes removes the two together."""
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": engine_job.tag, "uid": job_uid}
    labels = {**OURS, TAG_LABEL: engine_job.tag}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": engine_job.tag, "labels": labels, "ownerReferences": [owner]},
        "immutable": True,
        "stringData": secret_data(engine_job),
    }


def container_name(pod: dict[str, Any]) -> str:
    """That of lwj's container in a pod or a Job's template. A service mesh may put its proxy first."""
    name: str | None = pod["metadata"].get("annotations", {}).get(CONTAINER_ANNOTATION)
    return name or pod["spec"]["containers"][0]["name"]  # An older release's pods are not annotated.


def _pod(engine_job: EngineJob, labels: dict[str, str]) -> dict[str, Any]:
    settings = engine_job.settings
    pod: dict[str, Any] = copy.deepcopy(settings["pod-template"]) or {"metadata": {}, "spec": {}}
    metadata, spec = pod["metadata"], pod["spec"]
    containers = spec.get("containers") or [{}]
    at = next((at for at, each in enumerate(containers) if each.get("name") == _CONTAINER_NAME), 0)
    containers[at] = _container(engine_job, containers[at])
    spec |= {"restartPolicy": "Never", "containers": containers}
    pod["metadata"] = {
        "labels": {**metadata.get("labels", {}), **labels},
        "annotations": {**(metadata.get("annotations") or {}), CONTAINER_ANNOTATION: containers[at]["name"]},
    }
    if settings["service-account"]:
        spec["serviceAccountName"] = settings["service-account"]
    if settings["node-selector"]:
        spec["nodeSelector"] = {**spec.get("nodeSelector", {}), **settings["node-selector"]}
    if engine_job.is_for_workers:
        volume = {"name": _INVITATION_VOLUME, "secret": {"secretName": engine_job.tag}}
        mount = {"name": _INVITATION_VOLUME, "mountPath": _INVITATION_FOLDER, "readOnly": True}
        spec["volumes"] = [*spec.get("volumes", ()), volume]
        containers[at]["volumeMounts"] = [*containers[at].get("volumeMounts", ()), mount]
    if engine_job.nodes == 1 or engine_job.is_for_workers:
        spec.setdefault("automountServiceAccountToken", False)  # Only a rendezvous uses the API.
    if engine_job.time_limit:
        slack = MARGIN_SECONDS if engine_job.is_instance else _STARTING_SECONDS
        spec["activeDeadlineSeconds"] = engine_job.time_limit + slack
    return pod


def _container(engine_job: EngineJob, template: dict[str, Any]) -> dict[str, Any]:
    cores, gpus = engine_job.per_node("cores-per-task", 1), engine_job.per_node("gpus-per-task")
    share = [f"--cores={cores}", f"--gpus={gpus}"]
    command, variables = (_join if engine_job.is_for_workers else _start)(engine_job, share)
    added: list[dict[str, Any]] = [
        {"name": name, "value": _as_text(value)} for name, value in variables.items()
    ]
    if _VARIABLES_KEY in secret_data(engine_job):
        source = {"secretKeyRef": {"name": engine_job.tag, "key": _VARIABLES_KEY}}
        added.append({"name": GIVEN_VARIABLES_VARIABLE, "valueFrom": source})
    return {
        "name": _CONTAINER_NAME,
        **{key: value for key, value in template.items() if key not in ("args", "terminationMessagePath")},
        "image": engine_job.settings["image"] or template.get("image", DEFAULT_IMAGE),
        "command": list(map(_as_text, command)),
        "env": [*template.get("env", ()), *added],
        "resources": _resources(engine_job, template.get("resources", {}), gpus),
    }


def _start(engine_job: EngineJob, share: list[str]) -> tuple[list[str], dict[str, str]]:
    """The command and the variables of a pod that is a rank of an instance."""
    python = engine_job.settings["python"]
    runner = python_command("lwj_cmd.engines.runner", python=python)
    start = python_command("lwj_cmd", "start", *share, *engine_job.start_flags, "--", *runner, python=python)
    order = engine_job.for_runner(leave_out=NOT_FOR_PODS)
    if folder := given_folder(engine_job.job):
        order["request"]["cwd"] = folder
    variables = {
        ENGINE_JOB_VARIABLE: json.dumps(order),
        ALLOCATION_END_VARIABLE: f"+{engine_job.time_limit}"
        if engine_job.is_instance and engine_job.time_limit
        else "",
    }
    if engine_job.nodes > 1:
        variables[RENDEZVOUS_VARIABLE] = rendezvous.invitation(
            rendezvous.POD, engine_job.nodes, engine_job.tag
        )
    return start, variables


def _join(engine_job: EngineJob, share: list[str]) -> tuple[list[str], dict[str, str]]:
    """The command and the variables of a pod that is a worker."""
    words = (f"{_INVITATION_FOLDER}/{_INVITATION_KEY}", "--own-environment", *share, *engine_job.join_flags)
    join = python_command("lwj_cmd", "join", *words, python=engine_job.settings["python"])
    return join, {ALLOCATION_END_VARIABLE: f"+{engine_job.time_limit}"}


def _resources(engine_job: EngineJob, template: dict[str, Any], gpus: int) -> dict[str, Any]:
    """Memory is only requested: lwj enforces --mem, and a limit would count lwj's own processes too."""
    gpu = f"{engine_job.settings['gpu-provider']}/gpu"
    requests, limits = (
        {name: str(amount) for name, amount in template.get(kind, {}).items() if name != gpu}
        for kind in ("requests", "limits")
    )
    requests["cpu"] = (
        f"{round(engine_job.job.get('opts.cores-per-task', 1) * engine_job.tasks_per_node * 1000)}m"
    )
    if mem := engine_job.per_node("mem"):
        requests["memory"] = str(mem)
    if gpus:
        limits[gpu] = str(gpus)
    return {**template, "requests": requests, "limits": limits}


def _as_text(value: str) -> str:
    """Kubernetes would put a variable's value in place of `$(NAME)`."""
    return value.replace("$", "$$")

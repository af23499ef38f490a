"""What a Job, its pods and the cluster's nodes say of a job's progress. Pure."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from lwj.engines import result_log
from lwj.engines.engine import EngineState, Status
from lwj.engines.manifest import container_name

Object = dict[str, Any]

_NO_CURE = ("InvalidImageName", "ErrImageNeverPull")
# The kubelet tries again after these, and a registry may come back or a Secret be made.
_RETRIED = (
    *("ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable"),
    *("SignatureValidationFailed", "CreateContainerConfigError", "CreateContainerError"),
)
_ASIDE = re.compile(r"\.? (no new claims to deallocate|preemption:).*")  # What else the scheduler tried.
_OVER_QUOTA = re.compile(r"exceeded quota: .* requested: (\S+), used: \S+, limited: (\S+)")
_POD_NAME = re.compile(r'[Pp]ods? "[^"]*"')  # Each try has a new one.


def status_of(job: Object | None, pods: Sequence[Object]) -> Status:
    """A job has ended only when none of its pods runs. A sidecar does not count."""
    if job is None or _is_deleted(job):
        return (
            Status(EngineState.RUNNING)
            if pods
            else Status(EngineState.ENDED, "its Job was deleted", was_killed=True)
        )
    is_over = [bool(_end(pod)) or pod["status"].get("phase") == "Failed" for pod in pods]
    is_whole = len(pods) >= job["spec"]["completions"]
    if all(is_over) and (is_whole or _condition(job, "Failed") or _condition(job, "Complete")):
        return _ending(job, pods)
    for pod in pods:
        for words in _waiting_for(_NO_CURE, pod).values():
            return Status(EngineState.HOPELESS, words)
    for pod in pods:
        for words in retried_errors(pod).values():
            return Status(EngineState.WAITING, words)
        if condition := unplaced(pod):
            return Status(EngineState.WAITING, _ASIDE.sub("", _words(condition)))
    if any(is_over) or (is_whole and all(map(_has_started, pods))):
        return Status(EngineState.RUNNING)
    return Status(EngineState.WAITING, _words(_condition(job, "Suspended") or {}))


def retried_errors(pod: Object) -> dict[str, str]:
    """The errors that keep lwj from starting in a pod but may yet clear, by container."""
    return _waiting_for(_RETRIED, pod)


def unplaced(pod: Object) -> Object | None:
    return _condition(pod, "PodScheduled", "False")


def why_stuck(job: Object, pods: Sequence[Object], warnings: Sequence[Object]) -> Status:
    """Only events tell that a Job's pods are refused, or that one cannot have its volumes or its network."""
    pending = {pod["metadata"]["name"] for pod in pods if pod["status"].get("phase") == "Pending"}
    lacks_pods = len(pods) < job["spec"]["completions"]
    for event in reversed(warnings):
        about, reason = event["involvedObject"].get("name"), event.get("reason", "")
        if lacks_pods and about == job["metadata"]["name"] and reason == "FailedCreate":
            refusal = _POD_NAME.sub("pod", event["message"])
            is_for_good = _is_permanent(refusal, job["spec"]["completions"])
            return Status(EngineState.HOPELESS if is_for_good else EngineState.WAITING, refusal)
        # A pod that still had no node would say so itself.
        if about in pending and reason.startswith("Failed") and reason != "FailedScheduling":
            return Status(EngineState.WAITING, _words(event))
    return Status(EngineState.WAITING)


def could_ever_fit(job: Object, nodes: Sequence[Object]) -> bool:
    """Whether the pods would fit if the nodes that they may use were empty."""
    template = job["spec"]["template"]
    spec = template["spec"]
    resources = next(each for each in spec["containers"] if each["name"] == container_name(template))[
        "resources"
    ]
    needs = {
        name: _quantity(text) for name, text in (resources.get("limits", {}) | resources["requests"]).items()
    }
    room = sum(
        min(
            _quantity(node["status"]["allocatable"].get(name, "0")) // need
            for name, need in needs.items()
            if need
        )
        for node in nodes
        if spec.get("nodeSelector", {}).items() <= node["metadata"].get("labels", {}).items()
    )
    return bool(room >= job["spec"]["completions"])


def _quantity(text: str) -> Decimal:
    from kubernetes.utils import parse_quantity  # --dry-run works without the client.

    amount: Decimal = parse_quantity(text)
    return amount


def _waiting_for(reasons: Sequence[str], pod: Object) -> dict[str, str]:
    return {
        container["name"]: _words(waiting)
        for container in (*pod["status"].get("initContainerStatuses", ()), _own_container(pod))
        if (waiting := container.get("state", {}).get("waiting", {})).get("reason") in reasons
    }


def _has_started(pod: Object) -> bool:
    """A sidecar that cannot start keeps its pod Pending, even while lwj runs there."""
    return pod["status"].get("phase") != "Pending" or "running" in _own_container(pod).get("state", {})


def _is_permanent(refusal: str, pods: int) -> bool:
    """A quota may have room later, unless the pods together ask for more than all of it."""
    if found := _OVER_QUOTA.search(refusal):
        asked, limits = (dict(pair.split("=") for pair in pairs.split(",")) for pairs in found.groups())
        return any(pods * _quantity(asked.get(name, "0")) > _quantity(most) for name, most in limits.items())
    is_passing = "quota" in refusal and "must specify" not in refusal
    return ("forbidden" in refusal or "is invalid" in refusal) and not is_passing


def _ending(job: Object, pods: Sequence[Object]) -> Status:
    for killing in filter(None, map(_killing, pods)):
        return Status(EngineState.ENDED, killing, was_killed=True)
    # Once one pod has failed, Kubernetes itself deletes the others.
    for failure in filter(None, (_failure(pod) for pod in pods if not _is_deleted(pod))):
        return Status(EngineState.ENDED, failure)
    if _condition(job, "Failed") or (any(map(_is_deleted, pods)) and not _condition(job, "Complete")):
        return Status(EngineState.ENDED, "a pod was deleted", was_killed=True)
    return Status(EngineState.ENDED, "Completed")


def _killing(pod: Object) -> str | None:
    if pod["status"].get("reason"):
        return _words(pod["status"])
    if disruption := _condition(pod, "DisruptionTarget"):
        return _words(disruption)
    return "OOMKilled" if _end(pod).get("reason") == "OOMKilled" else None


def _failure(pod: Object) -> str | None:
    if _end(pod).get("exitCode"):
        return _words(_end(pod)) or "Error"
    if pod["status"].get("phase") != "Failed":
        return None
    for other in (
        *pod["status"].get("initContainerStatuses", ()),
        *pod["status"].get("containerStatuses", ()),
    ):
        if code := other.get("state", {}).get("terminated", {}).get("exitCode"):
            return f"its container {other['name']} exited with code {code}"
    return "Failed"


def _is_deleted(thing: Object) -> bool:
    return "deletionTimestamp" in thing["metadata"]


def _end(pod: Object) -> Object:
    end: Object = _own_container(pod).get("state", {}).get("terminated", {})
    return end


def _own_container(pod: Object) -> Object:
    name = container_name(pod)
    return next((each for each in pod["status"].get("containerStatuses", ()) if each["name"] == name), {})


def _condition(thing: Object, kind: str, status: str = "True") -> Object | None:
    conditions = thing.get("status", {}).get("conditions", ())
    return next((each for each in conditions if each["type"] == kind and each["status"] == status), None)


def _words(state: Object) -> str:
    message = state.get("message", "")
    is_result = message.encode().startswith(result_log.MARK)
    return ": ".join(filter(None, (state.get("reason"), None if is_result else message)))


def termination_message(pod: Object) -> str:
    return str(_own_container(pod).get("state", {}).get("terminated", {}).get("message", ""))

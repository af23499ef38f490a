"""What a Job, its pods and the cluster's nodes say of a job's progress. Pure."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from lwj_broker.engines.engine import Phase, Status

Object = dict[str, Any]

_NO_CURE = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError")
_ASIDE = re.compile(r"\.? (no new claims to deallocate|preemption:).*")  # What else the scheduler tried.
_SUFFIXES = {
    "m": 1e-3,
    **{letter: 1000.0**power for power, letter in enumerate("kMGTPE", start=1)},
    **{f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTPE", start=1)},
}


def status_of(job: Object | None, pods: Sequence[Object]) -> Status:
    """A job has ended only when none of its pods runs. A sidecar does not count."""
    ends = [_own_container(pod).get("state", {}).get("terminated") for pod in pods]
    is_over = [
        bool(end) or pod["status"].get("phase") == "Failed" for pod, end in zip(pods, ends, strict=True)
    ]
    if job is None or job["metadata"].get("deletionTimestamp"):
        return Status(Phase.RUNNING) if pods else Status(Phase.ENDED, "its Job was deleted", was_killed=True)
    has_failed = _condition(job, "Failed")
    if all(is_over) and (
        len(pods) >= job["spec"]["completions"] or has_failed or _condition(job, "Complete")
    ):
        if killing := next(_killings(pods, ends), None):
            return Status(Phase.ENDED, killing, was_killed=True)
        if has_failed and not pods:
            return Status(Phase.ENDED, f"its pods were deleted ({has_failed['reason']})", was_killed=True)
        return Status(
            Phase.ENDED, next((_words(end) for end in ends if end and end["exitCode"]), "Completed")
        )
    for pod in pods:
        waiting = _own_container(pod).get("state", {}).get("waiting", {})
        if waiting.get("reason") in _NO_CURE:
            return Status(Phase.HOPELESS, _words(waiting))
        if unplaced := _condition(pod, "PodScheduled", "False"):
            return Status(Phase.WAITING, _ASIDE.sub("", _words(unplaced)))
    has_begun = pods and all(pod["status"].get("phase") != "Pending" for pod in pods)
    return Status(Phase.RUNNING if has_begun or any(is_over) else Phase.WAITING)


def could_ever_fit(job: Object, nodes: Sequence[Object]) -> bool:
    """Whether the pods would fit if the nodes that they may use were empty."""
    spec = job["spec"]["template"]["spec"]
    resources = spec["containers"][0]["resources"]
    needs = {
        name: quantity(text) for name, text in (resources.get("limits", {}) | resources["requests"]).items()
    }
    room = sum(
        min(
            quantity(node["status"]["allocatable"].get(name, "0")) // need
            for name, need in needs.items()
            if need
        )
        for node in nodes
        if spec.get("nodeSelector", {}).items() <= node["metadata"].get("labels", {}).items()
    )
    return bool(room >= job["spec"]["completions"])


def quantity(text: str) -> int:
    """In thousandths."""
    number, suffix = re.split(r"(?<=[\d.])(?=[a-zA-Z]*$)", str(text))[:2]
    return round(float(number) * _SUFFIXES.get(suffix, 1) * 1000)


def _killings(pods: Sequence[Object], ends: Sequence[Object | None]) -> Iterator[str]:
    for pod, end in zip(pods, ends, strict=True):
        if pod["status"].get("reason"):
            yield _words(pod["status"])
        elif disruption := _condition(pod, "DisruptionTarget"):
            yield _words(disruption)
        elif end and end.get("reason") == "OOMKilled":
            yield "OOMKilled"


def _own_container(pod: Object) -> Object:
    name = pod["spec"]["containers"][0]["name"]
    return next((each for each in pod["status"].get("containerStatuses", ()) if each["name"] == name), {})


def _condition(thing: Object, kind: str, status: str = "True") -> Object | None:
    conditions = thing.get("status", {}).get("conditions", ())
    return next((each for each in conditions if each["type"] == kind and each["status"] == status), None)


def _words(state: Object) -> str:
    return ": ".join(filter(None, (state.get("reason"), state.get("message"))))

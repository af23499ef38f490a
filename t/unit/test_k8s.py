"""The Kubernetes engine's logic that needs no cluster."""

import pytest

from lwj_broker.engines import k8s_status
from lwj_broker.engines.engine import Phase, Status
from lwj_broker.engines.kubeconfig import present_context


def pod(state, phase="Running", metadata=None, **status):
    statuses = [{"name": "sidecar", "state": {"running": {}}}, {"name": "lwj", "state": state}]
    return {
        "metadata": {"name": "tag-0", **(metadata or {})},
        "spec": {"containers": [{"name": "lwj"}]},
        "status": {"phase": phase, "containerStatuses": statuses, **status},
    }


NO_ROOM = {
    "type": "PodScheduled",
    "status": "False",
    "message": "1 Insufficient cpu. no new claims to deallocate, preemption: not helpful.",
}
EXITED = pod({"terminated": {"exitCode": 0, "reason": "Completed"}})
DELETED = pod({"terminated": {"exitCode": 143}}, metadata={"deletionTimestamp": "now"})
TWO_PODS = {"metadata": {"name": "tag"}, "spec": {"completions": 2}}


def held_up(phase, state):
    return pod({}, phase, initContainerStatuses=[{"name": "fetch", "state": state}])


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (pod({"running": {}}), Status(Phase.RUNNING)),
        (pod({}, "Pending", conditions=[NO_ROOM]), Status(Phase.WAITING, "1 Insufficient cpu")),
        (EXITED, Status(Phase.ENDED, "Completed")),
        (DELETED, Status(Phase.ENDED, "a pod was deleted", True)),
        (
            held_up("Failed", {"terminated": {"exitCode": 3}}),
            Status(Phase.ENDED, "its container fetch exited with code 3"),
        ),
        (
            held_up("Pending", {"waiting": {"reason": "InvalidImageName"}}),
            Status(Phase.HOPELESS, "InvalidImageName"),
        ),
        (
            pod({"terminated": {"exitCode": 137, "reason": "OOMKilled"}}),
            Status(Phase.ENDED, "OOMKilled", True),
        ),
        (
            pod({}, "Failed", reason="Evicted", message="no disk"),
            Status(Phase.ENDED, "Evicted: no disk", True),
        ),
        (
            pod({"waiting": {"reason": "ImagePullBackOff"}}, "Pending"),
            Status(Phase.HOPELESS, "ImagePullBackOff"),
        ),
    ],
)
def test_a_job_of_two_pods(other, expected):
    assert k8s_status.status_of(TWO_PODS, [EXITED, other]) == expected


def test_pods_that_are_deleted_after_the_end_were_not_killed():
    failed = pod({"terminated": {"exitCode": 7, "reason": "Error"}})
    assert k8s_status.status_of(TWO_PODS, [failed, DELETED]) == Status(Phase.ENDED, "Error")
    complete = TWO_PODS | {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}
    assert k8s_status.status_of(complete, [EXITED | {"metadata": DELETED["metadata"]}]).was_killed is False


@pytest.mark.parametrize(
    ("refusal", "phase"),
    [
        (
            "exceeded quota: q, requested: cpu=300m,pods=1, used: cpu=1,pods=1, limited: cpu=1,pods=2",
            "WAITING",
        ),
        ("exceeded quota: q, requested: cpu=300m, used: cpu=300m, limited: cpu=500m", "HOPELESS"),
        ("failed quota: q: must specify limits.memory for: lwj", "HOPELESS"),
        ("status unknown for quota: q, resources: cpu", "WAITING"),
        ('serviceaccount "none" not found', "HOPELESS"),
    ],
)
def test_a_job_whose_second_pod_is_refused(refusal, phase):
    pods = [pod({"running": {}})]
    message = f'pods "tag-1-x" is forbidden: {refusal}'
    event = {"involvedObject": {"name": "tag"}, "reason": "FailedCreate", "message": message}
    assert k8s_status.status_of(TWO_PODS, pods) == Status(Phase.WAITING)
    assert k8s_status.why_stuck(TWO_PODS, pods, [event]) == (
        Phase[phase],
        f"pod is forbidden: {refusal}",
        False,
    )


def test_of_several_kubeconfigs_the_first_to_say_a_thing_counts(tmp_path):
    (tmp_path / "a").write_text("contexts: [{name: lab, context: {namespace: mine}}]")
    (tmp_path / "b").write_text("{current-context: lab, contexts: [{name: lab, context: {namespace: not}}]}")
    (tmp_path / "broken").write_text("{")
    context = present_context({"KUBECONFIG": "broken:absent:a:b"}, str(tmp_path))
    assert (context.name, context.namespace) == ("lab", "mine")


@pytest.mark.parametrize(
    ("pods", "selector", "fits"), [(3, {}, True), (4, {}, False), (2, {"a": "b"}, False)]
)
def test_whether_pods_could_ever_fit(pods, selector, fits):
    resources = {"requests": {"cpu": "1500m", "memory": "1073741824"}, "limits": {"x/gpu": "2"}}
    template = {"spec": {"containers": [{"resources": resources}], "nodeSelector": selector}}
    nodes = [
        {
            "metadata": {"labels": {"a": "b"}},
            "status": {"allocatable": {"cpu": "2", "memory": "8Gi", "x/gpu": "8"}},
        },
        {"metadata": {}, "status": {"allocatable": {"cpu": "64", "memory": "2097152Ki", "x/gpu": "8"}}},
        {"metadata": {}, "status": {"allocatable": {"cpu": "64", "memory": "1T"}}},
    ]
    assert k8s_status.could_ever_fit({"spec": {"completions": pods, "template": template}}, nodes) == fits

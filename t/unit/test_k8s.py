"""The Kubernetes engine without a cluster: its logic, and the real client against a scripted API server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from lwj.engines import k8s, k8s_api, k8s_status, manifest
from lwj.engines.engine import EngineJob, EngineState, Status
from lwj.engines.kubeconfig import present_context
from lwj.errors import LwjError
from lwj.settings import SETTINGS

METADATA = {
    "name": "tag-0",
    "labels": {manifest.TAG_LABEL: "tag"},
    "annotations": {manifest.CONTAINER_ANNOTATION: "lwj", manifest.INDEX_ANNOTATION: "0"},
}


def pod(state, phase="Running", metadata=None, **status):
    statuses = [{"name": "sidecar", "state": {"running": {}}}, {"name": "lwj", "state": state}]
    return {
        "metadata": METADATA | (metadata or {}),
        "spec": {"containers": [{"name": "sidecar"}, {"name": "lwj"}]},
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
        (pod({"running": {}}), Status(EngineState.RUNNING)),
        (pod({}, "Pending", conditions=[NO_ROOM]), Status(EngineState.WAITING, "1 Insufficient cpu")),
        (EXITED, Status(EngineState.ENDED, "Completed")),
        (DELETED, Status(EngineState.ENDED, "a pod was deleted", True)),
        (
            held_up("Failed", {"terminated": {"exitCode": 3}}),
            Status(EngineState.ENDED, "its container fetch exited with code 3"),
        ),
        (
            held_up("Pending", {"waiting": {"reason": "InvalidImageName"}}),
            Status(EngineState.HOPELESS, "InvalidImageName"),
        ),
        (
            pod({"terminated": {"exitCode": 137, "reason": "OOMKilled"}}),
            Status(EngineState.ENDED, "OOMKilled", True),
        ),
        (
            pod({}, "Failed", reason="Evicted", message="no disk"),
            Status(EngineState.ENDED, "Evicted: no disk", True),
        ),
        (
            pod({"waiting": {"reason": "ImagePullBackOff"}}, "Pending"),
            Status(EngineState.WAITING, "ImagePullBackOff"),
        ),
    ],
)
def test_a_job_of_two_pods(other, expected):
    assert k8s_status.status_of(TWO_PODS, [EXITED, other]) == expected


def test_a_sidecar_that_cannot_start_does_not_hide_that_lwj_has():
    assert k8s_status.status_of(TWO_PODS, [pod({"running": {}}, "Pending")] * 2) == Status(
        EngineState.RUNNING
    )


def test_in_a_pod_of_the_last_release_the_first_container_counts():
    old = EXITED | {"metadata": {"name": "tag-0"}, "spec": {"containers": [{"name": "lwj"}]}}
    assert k8s_status.status_of(TWO_PODS, [old, old]) == Status(EngineState.ENDED, "Completed")


def test_pods_that_are_deleted_after_the_end_were_not_killed():
    failed = pod({"terminated": {"exitCode": 7, "reason": "Error"}})
    assert k8s_status.status_of(TWO_PODS, [failed, DELETED]) == Status(EngineState.ENDED, "Error")
    complete = TWO_PODS | {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}
    assert k8s_status.status_of(complete, [EXITED | {"metadata": DELETED["metadata"]}]).was_killed is False


@pytest.mark.parametrize(
    ("refusal", "state"),
    [
        (
            "exceeded quota: q, requested: cpu=300m,pods=1, used: cpu=1,pods=1, limited: cpu=1,pods=2",
            "WAITING",
        ),
        ("exceeded quota: q, requested: cpu=300m, used: cpu=300m, limited: cpu=500m", "HOPELESS"),
        ("exceeded quota: q, requested: cpu=1500u, used: cpu=1m, limited: cpu=3m", "WAITING"),
        ("exceeded quota: q, requested: memory=1e9, used: memory=0, limited: memory=1Gi", "HOPELESS"),
        ("failed quota: q: must specify limits.memory for: lwj", "HOPELESS"),
        ("status unknown for quota: q, resources: cpu", "WAITING"),
        ('serviceaccount "none" not found', "HOPELESS"),
    ],
)
def test_a_job_whose_second_pod_is_refused(refusal, state):
    pods = [pod({"running": {}})]
    message = f'pods "tag-1-x" is forbidden: {refusal}'
    event = {"involvedObject": {"name": "tag"}, "reason": "FailedCreate", "message": message}
    assert k8s_status.status_of(TWO_PODS, pods) == Status(EngineState.WAITING)
    assert k8s_status.why_stuck(TWO_PODS, pods, [event]) == (
        EngineState[state],
        f"pod is forbidden: {refusal}",
        False,
    )


def test_of_several_kubeconfigs_the_first_to_say_a_thing_counts(tmp_path):
    (tmp_path / "a").write_text("contexts: [{name: lab, context: {namespace: mine}}]")
    (tmp_path / "b").write_text("{current-context: lab, contexts: [{name: lab, context: {namespace: not}}]}")
    (tmp_path / "c").write_text("{current-context: other, contexts: [{name: other, context: {}}]}")
    (tmp_path / "broken").write_text("{")
    context = present_context({"KUBECONFIG": "broken:absent:a:b:c"}, str(tmp_path))
    assert (context.name, context.namespace) == ("lab", "mine")


@pytest.mark.parametrize(
    ("pods", "selector", "fits"), [(3, {}, True), (4, {}, False), (2, {"a": "b"}, False)]
)
def test_whether_pods_could_ever_fit(pods, selector, fits):
    resources = {"requests": {"cpu": "1500m", "memory": "1073741824"}, "limits": {"x/gpu": "2"}}
    containers = [{"name": "sidecar"}, {"name": "lwj", "resources": resources}]
    template = {"metadata": METADATA, "spec": {"containers": containers, "nodeSelector": selector}}
    nodes = [
        {
            "metadata": {"labels": {"a": "b"}},
            "status": {"allocatable": {"cpu": "2", "memory": "8Gi", "x/gpu": "8"}},
        },
        {"metadata": {}, "status": {"allocatable": {"cpu": "64", "memory": "2097152Ki", "x/gpu": "8"}}},
        {"metadata": {}, "status": {"allocatable": {"cpu": "64", "memory": "1T"}}},
    ]
    assert k8s_status.could_ever_fit({"spec": {"completions": pods, "template": template}}, nodes) == fits


class ApiServer(BaseHTTPRequestHandler):
    """It gives the refusals that it has been handed, in turn, and then lists one Job and its pods."""

    def answer(self):
        server = self.server
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests.append(self)
        items = {"jobs": [TWO_PODS], "pods": server.pods}.get(self.path.partition("?")[0].split("/")[-1], [])
        status, headers, body = server.refusals.pop(0) if server.refusals else (200, {}, {"items": items})
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = do_DELETE = answer  # noqa: N815


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """The engine's clock stands still at `now`, and its sleeps are only noted in `pauses`."""
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), ApiServer) as server:
        server.requests, server.refusals, server.pods, server.pauses, server.now = [], [], [], [], 0
        monkeypatch.setattr(k8s_api, "time", SimpleNamespace(sleep=server.pauses.append))
        monkeypatch.setattr(k8s, "time", SimpleNamespace(monotonic=lambda: server.now))
        config = {
            "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "users": [{"name": "me", "user": {"token": "mine"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "me"}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        server.engine_job = engine_job(context=[str(tmp_path / "config"), "test", "lab"])
        server.engine = k8s.Kubernetes(server.engine_job)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def engine_job(**settings):
    prefix = "engines.k8s."
    defaults = {name.removeprefix(prefix): each.default for name, each in SETTINGS.items() if prefix in name}
    del defaults["retry-timeout"]  # The jobs of the last release have none.
    return EngineJob("tag", {"cmdline": ["true"], "ntasks": 1, "engine": defaults | settings})


CONFLICT = (409, {}, {"reason": "Conflict", "message": 'Operation cannot be fulfilled on resourcequotas "q"'})
THROTTLED = (429, {"Retry-After": "7"}, {"reason": "TooManyRequests", "message": "Too many requests"})


def test_the_client_sends_the_token(cluster):
    cluster.engine.submit(cluster.engine_job)
    assert [request.headers["Authorization"] for request in cluster.requests] == ["Bearer mine"]


@pytest.mark.parametrize(
    ("refusal", "requests"),
    [
        ((409, {}, {"reason": "AlreadyExists"}), 1),
        (CONFLICT, 2),
        ((429, {}, "from a proxy"), 2),
        ((429, {"Retry-After": "soon"}, {}), 2),
    ],
)
def test_a_job_is_sent_again_unless_it_exists(cluster, refusal, requests):
    cluster.refusals = [refusal]
    assert cluster.engine.submit(cluster.engine_job) == "tag"
    assert [request.command for request in cluster.requests] == ["POST"] * requests


@pytest.mark.parametrize(
    ("refusal", "tries", "words"),
    [
        (CONFLICT, 11, "resourcequotas"),
        (THROTTLED, 11, "Too many requests"),
        ((409, {}, "from a proxy"), 1, "409 Conflict"),
        ((403, {"Retry-After": "1"}, {"message": "forbidden"}), 1, "forbidden"),
    ],
)
def test_a_refusal_that_lasts_fails_the_submission(cluster, refusal, tries, words):
    cluster.refusals = [refusal] * 20
    with pytest.raises(LwjError, match=f"Kubernetes refused: .*{words}"):
        cluster.engine.submit(cluster.engine_job)
    assert len(cluster.requests) == tries


@pytest.mark.parametrize("action", ["submit", "clean", "last_words"])
def test_every_kind_of_request_waits_as_long_as_it_is_told(cluster, action):
    cluster.refusals = [THROTTLED, (503, {"Retry-After": "2"}, {}), (429, {"Retry-After": "9999"}, {})]
    getattr(cluster.engine, action)(cluster.engine_job)
    assert (cluster.pauses, len(cluster.requests)) == ([7, 2, 60], 4)


def waiting(reason):
    return pod({"waiting": {"reason": reason}}, "Pending")


def status_at(cluster, now, first_pod):
    cluster.now, cluster.pods = now, [first_pod, pod({"running": {}}, metadata={"name": "tag-1"})]
    return cluster.engine.poll(["tag"])["tag"]


@pytest.mark.parametrize("reason", ["ImagePullBackOff", "ErrImagePull", "CreateContainerConfigError"])
def test_an_error_that_may_clear_has_ten_minutes_however_it_changes(cluster, reason):
    assert status_at(cluster, 0, waiting("ContainerCreating")) == Status(EngineState.WAITING)
    assert status_at(cluster, 1000, waiting("ErrImagePull")) == Status(EngineState.WAITING, "ErrImagePull")
    assert status_at(cluster, 1300, waiting("ContainerCreating")) == Status(EngineState.WAITING)
    assert status_at(cluster, 1599, waiting(reason)) == Status(EngineState.WAITING, reason)
    hopeless = Status(EngineState.HOPELESS, f"{reason} (past engines.k8s.retry-timeout)")
    assert status_at(cluster, 1600, waiting(reason)) == hopeless


def test_each_container_has_its_own_time_to_recover(cluster):
    fetching = held_up("Pending", {"waiting": {"reason": "ErrImagePull"}})
    assert status_at(cluster, 0, fetching) == Status(EngineState.WAITING, "ErrImagePull")
    assert status_at(cluster, 1000, waiting("ErrImagePull")).state is EngineState.WAITING
    assert status_at(cluster, 2000, pod({"running": {}})).state is EngineState.RUNNING


def test_the_log_is_not_that_of_an_injected_proxy(cluster):
    cluster.pods = [EXITED]
    cluster.engine.last_words(cluster.engine_job)
    assert "/tag-0/log?container=lwj&" in cluster.requests[-1].path


@pytest.mark.parametrize(("names", "ours"), [(["train", "logs"], "train"), (["proxy", "lwj"], "lwj")])
def test_lwj_runs_in_the_container_of_its_name_or_else_in_the_first(names, ours):
    template = {"metadata": {}, "spec": {"containers": [{"name": name} for name in names]}}
    made = manifest.job(engine_job(**{"pod-template": template}))["spec"]["template"]
    runs_lwj = [(each["name"], "command" in each) for each in made["spec"]["containers"]]
    assert runs_lwj == [(name, name == ours) for name in names]
    made["spec"]["containers"].insert(0, {"name": "injected"})
    assert manifest.container_name(made) == ours

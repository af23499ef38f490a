"""The engines' logic that needs no engine: statuses, verdicts, the transcript and polling."""

import pytest
import trio
import trio.testing

from lwj.errors import LwjError
from lwj_broker.engines import k8s_status, lsf, poller, slurm, transcript, verdict
from lwj_broker.engines.engine import Order, Phase, Status
from lwj_broker.engines.kubeconfig import present_context
from lwj_broker.engines.meeting import ABANDONED, FolderMeeting


@pytest.mark.parametrize(
    ("state", "reason", "expected"),
    [
        ("PENDING", "None", Status(Phase.WAITING)),
        ("PENDING", "QOSMaxGRESPerUser", Status(Phase.WAITING, "QOSMaxGRESPerUser")),
        ("PENDING", "QOSMaxGRESPerJob", Status(Phase.HOPELESS, "QOSMaxGRESPerJob")),
        ("PENDING", "PartitionConfig", Status(Phase.HOPELESS, "PartitionConfig")),
        ("COMPLETING", "None", Status(Phase.RUNNING)),
        ("FAILED", "NonZeroExitCode", Status(Phase.ENDED, "FAILED")),
        ("TIMEOUT", "TimeLimit", Status(Phase.ENDED, "TIMEOUT", was_killed=True)),
    ],
)
def test_slurm_states(state, reason, expected):
    assert slurm.status_of(state, reason) == expected


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"STAT": "UNKWN"}, Status(Phase.RUNNING)),
        ({"STAT": "SSUSP"}, Status(Phase.RUNNING)),
        ({"STAT": "EXIT", "EXIT_REASON": ""}, Status(Phase.ENDED, "EXIT")),
        ({"STAT": "EXIT", "EXIT_REASON": "TERM_RUNLIMIT: x"}, Status(Phase.ENDED, "TERM_RUNLIMIT: x", True)),
    ],
)
def test_lsf_states(record, expected):
    assert lsf.status_of(record) == expected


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


def test_a_job_that_exits_0_as_the_engine_kills_it_has_failed():
    told = {"state": "complete", "exit_code": 0}
    ending = verdict.of_end("slurm job 1", "slurm", Status(Phase.ENDED, "TIMEOUT", True), told, "")
    assert ending == {
        "state": "failed",
        "exit_code": 1,
        "reason": "slurm job 1 was ended by the engine: TIMEOUT",
    }


def test_a_transcript_survives_any_cuts_and_ignores_other_lines():
    entry = {"records": [[1, 0, bytes(range(256))]]}
    line = transcript.encode(7, entry)
    stream = b"a warning\n" + line[:-9] + b"\n" + line
    splitter = transcript.Splitter()
    lines = [whole for at in range(0, len(stream), 5) for whole in splitter.feed(stream[at : at + 5])]
    assert list(map(transcript.decode, lines)) == [None, None, (7, entry)]


def test_the_submitter_s_place_reaches_no_engine():
    place = dict.fromkeys(
        ("LWJ_SHARE", "CUDA_VISIBLE_DEVICES", "FLUX_JOB_ID", "LSB_JOBID", "SLURM_JOB_ID"), "1"
    )
    job = {"environ": place | {"PATH": "/bin"}, "slurm-conf": "/conf"}
    assert Order("tag", job).environ == {"PATH": "/bin", "SLURM_CONF": "/conf"}


def test_a_meeting_ends_when_a_node_has_given_up(tmp_path):
    meeting = FolderMeeting(2, tmp_path, is_first=True)
    (tmp_path / ABANDONED).touch()
    with pytest.raises(LwjError, match="another node"):
        meeting.exchange(b"card", [1])


def test_polling_is_batched_backs_off_and_needs_two_misses(monkeypatch):
    polls, heard = [], []
    waiting = Status(Phase.WAITING)

    class Engine:
        def poll(self, ids):
            polls.append((trio.current_time(), ids))
            if len(polls) == 3:
                raise LwjError("down")
            return {"a": waiting} if len(polls) == 5 or len(polls) > 40 else {"a": waiting, "b": waiting}

    async def without_a_thread(function, *arguments, **_):
        return function(*arguments)

    async def watch():
        async with trio.open_nursery() as nursery:
            asker = poller.Poller(Engine(), nursery, lambda text: None)
            asker.watch("a", lambda status: None)
            asker.watch("b", lambda status: heard.append((len(polls), status.phase)))
            while len(polls) < 42:
                await trio.sleep(0.1)
            nursery.cancel_scope.cancel()

    monkeypatch.setattr(trio.to_thread, "run_sync", without_a_thread)
    trio.run(watch, clock=trio.testing.MockClock(autojump_threshold=0))
    assert all(ids == {"a", "b"} for _, ids in polls)
    assert polls[39][0] - polls[38][0] == pytest.approx(poller.LONGEST_PAUSE)
    assert [number for number, phase in heard if phase is Phase.ENDED] == [42]

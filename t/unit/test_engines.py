"""The engines' logic that needs no engine: statuses, verdicts, the result log and polling."""

from unittest import mock

import pytest
import trio
import trio.testing

from lwj.engines import lsf, result_log, slurm
from lwj.engines.engine import EngineJob, EngineState, Status
from lwj.engines.rendezvous import ABANDONED, FolderRendezvous
from lwj.errors import LwjError
from lwj.settings import Settings
from lwj_broker.executors.external import poller, results
from lwj_broker.executors.external.attempt import ExternalAttempt
from lwj_broker.job.model import Attempt, EngineProgress, Job, Phase, Spec, StopCause


@pytest.mark.parametrize(
    ("state", "reason", "expected"),
    [
        ("PENDING", "None", Status(EngineState.WAITING)),
        ("PENDING", "QOSMaxGRESPerUser", Status(EngineState.WAITING, "QOSMaxGRESPerUser")),
        ("PENDING", "QOSMaxGRESPerJob", Status(EngineState.HOPELESS, "QOSMaxGRESPerJob")),
        ("PENDING", "PartitionConfig", Status(EngineState.HOPELESS, "PartitionConfig")),
        ("PENDING", "PartitionNodeLimit", Status(EngineState.WAITING, "PartitionNodeLimit")),
        ("REVOKED", "None", Status(EngineState.WAITING, "REVOKED")),
        ("SPECIAL_EXIT", "JobHeldUser", Status(EngineState.ENDED, "SPECIAL_EXIT")),
        ("COMPLETING", "None", Status(EngineState.RUNNING)),
        ("FAILED", "NonZeroExitCode", Status(EngineState.ENDED, "FAILED")),
        ("TIMEOUT", "TimeLimit", Status(EngineState.ENDED, "TIMEOUT", was_killed=True)),
    ],
)
def test_slurm_states(state, reason, expected):
    assert slurm.status_of(state, reason) == expected


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"STAT": "UNKWN"}, Status(EngineState.RUNNING)),
        ({"STAT": "SSUSP"}, Status(EngineState.RUNNING)),
        ({"STAT": "EXIT", "EXIT_REASON": ""}, Status(EngineState.ENDED, "EXIT")),
        (
            {"STAT": "EXIT", "EXIT_REASON": "TERM_RUNLIMIT: x"},
            Status(EngineState.ENDED, "TERM_RUNLIMIT: x", True),
        ),
    ],
)
def test_lsf_states(record, expected):
    assert lsf.status_of(record) == expected


def test_a_job_that_exits_0_as_the_engine_kills_it_is_lost():
    told = results.of_runner({"state": "complete", "exit_code": 0})
    ending = results.of_end("slurm job 1", "slurm", Status(EngineState.ENDED, "TIMEOUT", True), told, "")
    assert ending[:4] == ("lost", 143, "failed", "slurm job 1 was ended by the engine: TIMEOUT")


def test_a_result_log_survives_any_cuts_and_ignores_other_lines():
    entry = {"records": [[1, 0, bytes(range(256))]]}
    line = result_log.encode(7, entry)
    stream = b"a warning\n" + line[:-9] + b"\n" + line
    splitter = result_log.Splitter()
    lines = [whole for at in range(0, len(stream), 5) for whole in splitter.feed(stream[at : at + 5])]
    assert list(map(result_log.decode, lines)) == [None, None, (7, entry)]


def test_the_submitter_s_place_reaches_no_engine():
    place = dict.fromkeys(
        ("LWJ_SHARE", "CUDA_VISIBLE_DEVICES", "FLUX_JOB_ID", "LSB_JOBID", "SLURM_JOB_ID"), "1"
    )
    job = {"environ": place | {"PATH": "/bin"}, "slurm-conf": "/conf"}
    assert EngineJob("tag", job).environ == {"PATH": "/bin", "SLURM_CONF": "/conf"}


@pytest.mark.parametrize("variable", ["SLURM_CLUSTERS", "SBATCH_CLUSTERS"])
def test_all_of_slurm_s_commands_ask_the_chosen_cluster_and_its_nodes_get_no_token(variable):
    client = slurm.for_one_cluster({variable: "east", "SLURM_JWT": "secret"})
    job = {"on": "slurm", "ntasks": 1, "environ": {"SBATCH_CLUSTERS": "east"}, "slurm-environ": client}
    engine_job = EngineJob("tag", job | {"engine": Settings().table("engines.slurm")})
    engine = slurm.Slurm(engine_job)
    assert engine.environ == {"SLURM_CLUSTERS": "east", "SLURM_JWT": "secret"}
    assert engine.cluster != slurm.Slurm(EngineJob("tag", job | {"slurm-environ": {}})).cluster
    assert "unset SLURM_CLUSTERS\nunset SLURM_JWT\n" in engine.describe(engine_job)
    assert "secret" not in engine.describe(engine_job) + str(engine_job.for_runner())


@pytest.mark.parametrize("states", [("REVOKED", "RUNNING"), ("RUNNING", "REVOKED")])
def test_a_job_that_another_cluster_of_the_federation_took_is_followed_there(monkeypatch, states):
    listing = "CLUSTER: east\n" + "".join(f"7|{state}|1|main|None|\n" for state in states)
    monkeypatch.setattr(slurm, "output_of", lambda argv, environ: listing)
    assert slurm.Slurm(EngineJob("tag", {"on": "slurm"})).poll({"7"}) == {"7": Status(EngineState.RUNNING)}


@pytest.mark.parametrize(
    ("nodes", "partitions", "state"),
    [
        ("4", "big", EngineState.WAITING),
        ("5", "big", EngineState.HOPELESS),
        ("1", "big", EngineState.HOPELESS),
        ("3-4", "small", EngineState.HOPELESS),
        ("3", "small,big", EngineState.WAITING),
        ("9", "unlisted", EngineState.WAITING),
    ],
)
def test_a_node_limit_is_hopeless_only_if_it_would_hold_with_all_nodes_up(
    monkeypatch, nodes, partitions, state
):
    answers = {
        "squeue": f"7|PENDING|{nodes}|{partitions}|PartitionNodeLimit|\n",
        "scontrol": "PartitionName=big MaxNodes=UNLIMITED MinNodes=2 TotalNodes=4\n"
        "PartitionName=small MaxNodes=2 MinNodes=0 TotalNodes=4\n",
    }
    monkeypatch.setattr(slurm, "output_of", lambda argv, environ: answers[argv[0]])
    assert slurm.Slurm(EngineJob("tag", {"on": "slurm"})).poll({"7"}) == {
        "7": Status(state, "PartitionNodeLimit")
    }


def test_a_rendezvous_ends_when_a_node_has_given_up(tmp_path):
    rendezvous = FolderRendezvous(2, tmp_path, is_first=True)
    (tmp_path / ABANDONED).touch()
    with pytest.raises(LwjError, match="another node"):
        rendezvous.exchange(b"card", [1])


def test_polling_is_batched_backs_off_and_needs_two_misses(monkeypatch):
    polls, heard = [], []
    waiting = Status(EngineState.WAITING)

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
            asker.watch("b", lambda status: heard.append((len(polls), status.state)))
            while len(polls) < 42:
                await trio.sleep(0.1)
            nursery.cancel_scope.cancel()

    monkeypatch.setattr(trio.to_thread, "run_sync", without_a_thread)
    trio.run(watch, clock=trio.testing.MockClock(autojump_threshold=0))
    assert all(ids == {"a", "b"} for _, ids in polls)
    assert polls[39][0] - polls[38][0] == pytest.approx(poller.LONGEST_PAUSE)
    assert [number for number, state in heard if state is EngineState.ENDED] == [42]


async def test_a_job_that_ends_while_its_cancel_fails_is_seen_to_end(nursery):
    spec = Spec.parse(range(1, 2), {"on": "slurm"})
    job = Job(1, spec, spec, Phase.PENDING, Attempt(engine=EngineProgress("tag", "7"), stop=StopCause.CANCEL))
    engine, polls, rounds = mock.Mock(), mock.Mock(), mock.Mock(after_commit=lambda deliver: deliver())

    def poll():
        polls.watch.call_args.args[1](Status(EngineState.ENDED, "CANCELLED", was_killed=True))

    async def poll_again():
        await trio.testing.wait_all_tasks_blocked()
        await trio.testing.wait_all_threads_completed()
        await trio.testing.wait_all_tasks_blocked()
        poll()

    def cancel(_engine_id):
        trio.from_thread.run_sync(poll)
        trio.from_thread.run_sync(nursery.start_soon, poll_again)
        raise LwjError("the controller does not answer")

    engine.cancel, engine.reader.return_value.read = cancel, list
    attempt = ExternalAttempt(
        job,
        EngineJob("tag", spec.fields),
        engine,
        polls,
        mock.Mock(errors=()),
        mock.Mock(),
        rounds,
        lambda job, values: None,
        is_inherited=True,
    )
    with trio.fail_after(60):
        assert (await attempt.run()).state == "cancelled"

"""A new broker adopts a released shell, so today's code must read and write what the release did.

`released_messages.hex` has a line for each of SAMPLES: the frame that the release b6f1a50 made of it.
Never change a line. When a class or a member is renamed, rename it here too. No two members of a sample
are equal, so that a change of their order shows.
"""

from pathlib import Path
from typing import NamedTuple

import pytest

from lwj import wire
from lwj.messages import launch, plugins, stdio
from lwj.messages.packing import frames_of, message, pack_messages, unpack_messages
from lwj.resource.inventory import Gpu, Inventory
from lwj_shell.recovery import journal

SHELL = launch.ShellId(
    rank=1, host="node", boot="boot", namespace="pid:[7]", pid=300, birth=70000, uri="uri", journal="/starts"
)
ENDED = launch.Ended(
    job=7,
    attempt=2,
    statuses={0: "0-2", 768: "3"},
    completing_time=10.5,
    complete_time=11.5,
    cpu_time=0.25,
    peak_mem=1 << 33,
    failed=True,
    exit_code=127,
    reason="why",
    out_of_memory=False,
    errors=("rank0: Error: caf\udce9",),
    abort_time=9.5,
)
SAMPLES = [
    launch.Configure(
        rank=1,
        uri="uri",
        state_dir="/state",
        runtime_dir="/run",
        journal_dir="/journals",
        address="192.0.2.1",
        kill_grace=2.5,
        silence=30.5,
        broker_pid=200,
        restart=("python", "-m", "lwj_broker"),
        outlasts_brokers=True,
        scratch=("/scratch",),
        predecessors=(SHELL,),
        siblings=(SHELL._replace(rank=2),),
        shells=4,
        helper_journal="/starts.1",
    ),
    Inventory(
        rank=1,
        host="node",
        cores=2,
        mem=1 << 34,
        cpus=(4, 5),
        gpus=(Gpu(name="GPU-a", memory=1 << 36, model="H100", uuid="GPU-ab", number="3", share=500),),
        vendor="amd",
        gpu_source="a script",
        placeholders=True,
    ),
    launch.Quit(linger=True),
    launch.StandBy(),
    launch.StartRequest(
        job=7,
        attempt=2,
        allocation=(
            launch.NodeAllocation(
                rank=1, first_task=3, ntasks=2, cores=(4, 5), gpus=((0,), (1,)), shares=(5, 6)
            ),
        ),
        shared=b"\x80",
        own={"array-index": 9},
        after=6,
    ),
    launch.Claim(job=7, serial=3, folder="/locks", holder=1 << 40, uuids=("GPU-ab",)),
    launch.Unclaim(job=7),
    launch.Claimed(job=7, serial=3, rank=1, failure="taken"),
    launch.Revoke(job=7),
    launch.Signal(job=7, number=15, then_kill=True),
    launch.SetWalltime(job=7, seconds=3600),
    launch.Acknowledge(job=7, attempt=2),
    launch.Hello(
        rank=1,
        shell=SHELL[:8],
        attempts=((7, 2), (8, 1)),
        queues=((7, 8),),
        cleared={0: ((5, 1),), 2: None},
        fences=(
            launch.FenceCount(job=7, attempt=2, passed=3, released_with={"a": "b"}, waiting_with={"c": "d"}),
        ),
    ),
    launch.Goodbye(),
    launch.Started(job=7, attempt=2, starting_time=1.5, running_time=2.5, stopped=True),
    launch.Completing(job=7, attempt=2, time=10.5, so_far=ENDED[:13]),
    launch.Abort(job=7, attempt=2, reason="why"),
    launch.Revoked(job=7, attempt=2),
    ENDED,
    launch.Fence(job=7, attempt=2, puts={"key": "value"}),
    launch.FenceRelease(job=7, attempt=2, puts={"key": "value"}),
    stdio.Follow(job=7, reader=b"reader", offset=4096, pid=400),
    stdio.Unfollow(job=7, reader=b"reader"),
    stdio.Wrote(job=7),
    stdio.Output(
        job=7,
        attempt=2,
        fields={"name": "train"},
        pieces=(
            stdio.Piece(rank=4, first_task=3, ntasks=2, serial=5, records=((1, 3, b"\xff"),), urgent=True),
        ),
    ),
    stdio.OutputTaken(job=7, attempt=2, serials={1: 5}, errors=("full",), refusal="no folder"),
    stdio.CloseOutput(job=7),
    stdio.Input(job=7, writer=b"writer", serial=5, data=b"line\n"),
    stdio.InputTaken(job=7, rank=2, writer=b"writer", serial=5, hungry=True, closed=False),
    stdio.Resize(job=7, rows=24, columns=80),
    plugins.LoadPlugins(
        files=("/a.lua",),
        uri="uri",
        job=7,
        node=1,
        tasks_per_node=(3, 2),
        argv=("train", "-v"),
        options={"gpubind": "per-task"},
        cwd="/work",
        umask=0o22,
        environ={b"A": b"1"},
        additions=({"B": "2", "C": None},),
    ),
    plugins.TaskExited(task=3, status=768),
    plugins.TasksGone(),
    plugins.JobComplete(),
    plugins.PluginSetup(task=3, environ={"B": "2", "C": None}, cwd="/work", cpus=(4, 5)),
    plugins.PluginError(text="why", fatal=True),
    plugins.HooksDone(),
]
FRAMES = map(bytes.fromhex, Path(__file__).with_name("released_messages.hex").read_text().split())

each_message = pytest.mark.parametrize(
    ("sample", "frame"), list(zip(SAMPLES, FRAMES, strict=True)), ids=[type(s).__name__ for s in SAMPLES]
)


def batch_in(frame):
    kind, tag, batch = wire.unpack(frame[wire.HEADER :])
    assert (kind, tag) == (wire.ITEM, 0)
    return batch


def without_new_members(value, released):
    """The release ignores whatever follows the members that it knows."""
    if isinstance(value, list) and isinstance(released, list):
        return list(map(without_new_members, value, released))
    return value


@each_message
def test_released_message_is_read(sample, frame):
    # Equality would take a plain tuple, or a message of another class, for the right one.
    assert repr(unpack_messages(batch_in(frame))) == repr([sample])


@each_message
def test_message_is_written_as_released(sample, frame):
    written = without_new_members(wire.unpack(batch_in(frames_of([sample]))), wire.unpack(batch_in(frame)))
    assert wire.frame(wire.ITEM, 0, wire.pack(written)) == frame


def test_tag_travels_in_place_of_the_class_name():
    @message("Before")
    class After(NamedTuple):
        job: int

    assert wire.unpack(pack_messages([After(7)])) == [["Before", [7]]]
    assert type(unpack_messages(wire.pack([["Before", [7]]]))[0]) is After


def test_tag_cannot_be_taken_twice():
    with pytest.raises(AssertionError, match="two messages have the tag Grant"):
        message("Grant")(launch.Revoke)


JOURNAL_FILES = {"starts": b"7 1\n0 3\n7 2\n", "starts.3": b"8 1\n"}


def test_released_journal_is_read(tmp_path):
    for name, content in JOURNAL_FILES.items():
        (tmp_path / name).write_bytes(content + b"9 ")  # The shell died in the middle of a line.
    assert journal.read(str(tmp_path / "starts")) == ((7, 1), (8, 1), (7, 2))


def test_journal_is_written_as_released(tmp_path):
    starts = journal.Journal(str(tmp_path / "starts"))
    starts.note(7, 1)
    journal.Journal(starts.of_helper(3)).note(8, 1)
    starts.note(7, 2)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == JOURNAL_FILES

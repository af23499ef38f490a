"""The reader that all clients share, against a live instance."""

import select

import pytest

from lwj.client import connect
from lwj.job.submitter import build_request, submission
from lwj.output import spool
from lwj.output.follower import Follower, Streams

COMMAND = ["seq", "1000000"]
NUMBERS = b"".join(b"%d\n" % n for n in range(1, 1_000_001))


@pytest.fixture(params=["beside the spool", "on another host"])
def client(request, instance, monkeypatch):
    if request.param == "on another host":
        monkeypatch.setattr(spool, "viewpoint", lambda: ["elsewhere"])
        monkeypatch.delattr(spool, "read")
    with connect() as client:
        yield client


def into(out):
    return Streams(lambda parts: out.extend(b"".join(parts)), pytest.fail, ntasks=1)


def test_following_and_then_replaying_give_all(client):
    followed, replayed = bytearray(), bytearray()
    follower = Follower(client, submission=submission(build_request({}, COMMAND)), attached=True)
    follower.run(into(followed))
    Follower(client, follower.id, output=False).replay(into(replayed))
    assert follower.job["exit_code"] == 0
    assert followed == replayed == NUMBERS


def test_an_event_loop_can_drive_it(client):
    out = bytearray()
    sink = into(out)
    follower = Follower(client, submission=submission(build_request({}, COMMAND)))
    while not follower.done:
        if not follower.step(sink, 0):
            assert select.select([follower], [], [], 120)[0]
    assert out == NUMBERS

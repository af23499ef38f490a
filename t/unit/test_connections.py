"""A broker's socket, as programs other than our commands may use it."""

import errno
import os
import socket
import tempfile
import threading

import pytest

from lwj import wire
from lwj.client import SCHEME, Client, connect
from lwj.client.stopping import stop_instance
from lwj.errors import LwjError
from lwj.limits import CLIENT_BACKLOG_BYTES

pytestmark = pytest.mark.usefixtures("instance")
LWJ_START = ("--size", "2", "--cores", "1")
HELLO = wire.frame(wire.HELLO, 0, (wire.PROTOCOL, "any"))


def last_words(peer):
    reader = wire.FrameReader()
    with peer:
        reader.feed(peer.recv(1 << 16))
    kind, tag, (_, message) = reader.next()
    assert (kind, tag) == (wire.ERROR, 0)
    return message


def on_rank(rank):
    with connect() as client:
        return connect(client.call("attr.get", {"name": "local-uri"}, rank=rank)["value"])


@pytest.mark.parametrize(
    ("sent", "said"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "malformed frame starting b'GET /"),
        (b"\0\0\0\1\xc1", "no msgpack array"),
        (wire.frame(wire.REQUEST, 1, ("attr.list", {}, None)), "expected a greeting"),
        (HELLO + wire.frame(wire.REQUEST, 1, ("attr.list", [], None)), "malformed frame"),
        (wire.frame(wire.HELLO, 0, (wire.PROTOCOL + 1, "99.0")), "cannot serve lwj '99.0'"),
    ],
)
def test_a_bad_frame_is_refused_and_the_broker_serves_on(sent, said):
    peer = socket.socket(socket.AF_UNIX)
    peer.connect(os.environ["FLUX_URI"].removeprefix(SCHEME))
    peer.sendall(sent)
    assert said in last_words(peer)
    with connect() as client:
        assert client.call("attr.get", {"name": "size"}) == {"value": "2"}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can take another uid")
def test_another_user_is_refused_even_if_the_socket_is_opened_to_all(monkeypatch):
    folder, name = os.path.split(os.environ["FLUX_URI"].removeprefix(SCHEME))
    monkeypatch.chdir(folder)
    os.chmod(".", 0o711)
    os.chmod(name, 0o777)
    peer = socket.socket(socket.AF_UNIX)
    os.seteuid(12345)
    try:
        peer.connect(name)
    finally:
        os.seteuid(0)
    assert "belongs to uid 0" in last_words(peer)


@pytest.mark.parametrize(
    ("topic", "rank", "number"), [("no.such", None, errno.ENOSYS), ("attr.list", 2, errno.EHOSTUNREACH)]
)
def test_an_unknown_topic_or_rank_is_an_error(topic, rank, number):
    with on_rank(1) as client, pytest.raises(LwjError) as refusal:
        client.call(topic, rank=rank)
    assert refusal.value.errno == number


def test_a_client_that_does_not_read_holds_nobody_up_and_is_dropped():
    payload = {"filler": bytes(1 << 22)}
    with connect() as stalled, connect() as busy:
        events = iter(stalled.stream("event.sub", {"prefixes": ["flood"]}))
        next(events)
        for _ in range((CLIENT_BACKLOG_BYTES >> 22) + 4):
            busy.call("event.pub", {"topic": "flood", "payload": payload})
        with pytest.raises(LwjError, match="went unread"):
            list(events)


def test_a_barrier_spans_ranks_and_forgets_whoever_left():
    entry = {"name": "start", "count": 2}
    with on_rank(0) as near, on_rank(1) as far:
        far.hang_up(far.send("barrier.enter", entry))
        far.call("job.list", {"jobs": {"all": True}})  # Follows the hang-up to rank 0.
        waiting = near.stream("barrier.enter", entry)
        near.call("attr.list")
        assert near.take(waiting.tag) is None
        far.call("barrier.enter", entry)
        waiting.finish()


def test_a_line_logged_on_any_rank_reaches_a_follower():
    with on_rank(0) as near, on_rank(1) as far:
        log = iter(near.stream("log.read", {"follow": True}))
        next(log)
        far.call("log.append", {"text": "hello", "source": "test"})
        lines = (line[1:] for lines in log for line in lines if line[2] == "test")
        assert next(lines) == [1, "test", "info", "hello"]


def test_a_stop_succeeds_though_the_dying_broker_takes_one_more_connection():
    def answer_and_die():
        with listener:
            first, _ = listener.accept()
            with first:
                first.recv(1 << 16)
                first.sendall(wire.frame(wire.REPLY, 1, {"pid": 0, "pid_space": "elsewhere"}))
            second, _ = listener.accept()
        with second:
            asked_again.append(b"instance.stop" in second.recv(1 << 16))

    asked_again = []
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(f"{folder}/local")
        listener.listen()
        broker = threading.Thread(target=answer_and_die, daemon=True)
        broker.start()
        with Client(f"{SCHEME}{folder}/local") as client:
            stop_instance(client, force=True)
        broker.join()
    assert asked_again == [True]

"""Frames round-trip, and random bytes give only a clean refusal."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lwj import wire
from lwj.errors import LwjError
from lwj.limits import FRAME_BYTES
from lwj.messages.launch import Abort, Configure, NodeAllocation, StartRequest
from lwj.messages.packing import frames_of, unpack_messages

TEXT = st.text() | st.binary().map(lambda data: data.decode(errors="surrogateescape"))
PLAIN = st.none() | st.booleans() | st.integers(-(1 << 63), (1 << 64) - 1) | st.floats(allow_nan=False)
PAYLOADS = st.recursive(
    PLAIN | TEXT | st.binary(),
    lambda inner: st.lists(inner) | st.dictionaries(TEXT | st.integers(0, 9), inner),
    max_leaves=10,
)
FRAMES = st.tuples(st.sampled_from(wire.KINDS), st.integers(0, 1 << 40), PAYLOADS)


def read_in_pieces(data, size):
    reader, frames = wire.FrameReader(), []
    for start in range(0, len(data), size):
        reader.feed(data[start : start + size])
        frames += iter(reader.next, None)
    return frames


def is_read_or_refused_cleanly(data):
    try:
        return all(kind in wire.KINDS and type(tag) is int for kind, tag, _ in read_in_pieces(data, 7))
    except LwjError as error:
        return str(error).startswith("malformed frame") and str(error).isprintable()


@given(st.lists(FRAMES, max_size=2), st.integers(1, 50))
def test_frames_round_trip_however_the_stream_is_cut(frames, size):
    assert read_in_pieces(b"".join(wire.frame(*frame) for frame in frames), size) == frames


@given(st.binary())
def test_random_bytes_with_and_without_a_true_length(data):
    assert is_read_or_refused_cleanly(data)
    assert is_read_or_refused_cleanly(len(data).to_bytes(wire.HEADER) + data)


@given(FRAMES, st.integers(0), st.integers(0, 255))
def test_a_frame_with_one_byte_changed(frame, position, byte):
    data = bytearray(wire.frame(*frame))
    data[position % len(data)] = byte
    assert is_read_or_refused_cleanly(bytes(data))


@pytest.mark.parametrize(
    "payload",
    [b"\x91" * 5000 + b"\0", b"\xdd\xff\xff\xff\xff", b"\x81\x90\0", b"\xd4\xff\0"],
    ids=["deep", "endless array", "list as key", "bad timestamp"],
)
def test_msgpack_that_cannot_be_built(payload):
    body = b"\x93\x01\x01" + payload
    with pytest.raises(LwjError, match="malformed frame"):
        read_in_pieces(len(body).to_bytes(wire.HEADER) + body, 1 << 16)


def test_a_frame_past_the_limit_is_refused_from_its_header_alone():
    assert read_in_pieces(FRAME_BYTES.to_bytes(wire.HEADER), 4) == []
    with pytest.raises(LwjError, match="more than 256M"):
        read_in_pieces((FRAME_BYTES + 1).to_bytes(wire.HEADER), 4)


def test_and_is_not_sent(monkeypatch):
    monkeypatch.setattr(wire, "FRAME_BYTES", 1024)
    with pytest.raises(LwjError, match="passes the limit of 1K"):
        wire.frame(wire.ITEM, 1, bytes(1024))


def test_a_batch_that_no_frame_holds_goes_in_several(monkeypatch):
    monkeypatch.setattr(wire, "FRAME_BYTES", 1000)
    batch, reader = [Abort(job, 1, "x" * 600) for job in (1, 2)], wire.FrameReader()
    reader.feed(frames_of(batch))
    assert [unpack_messages(frame[2]) for frame in iter(reader.next, None)] == [batch[:1], batch[1:]]


def test_messages_of_older_and_newer_releases_are_understood():
    node_allocation = NodeAllocation(0, 0, 1, (0,))
    older = ("Welcome", (1, "uri", "state", "run", "journals"))
    newer = ("Grant", (7, 1, [(*node_allocation, "more")], b"", {}, None, "more"))
    assert unpack_messages(wire.pack([older, newer])) == [
        Configure(*older[1]),
        StartRequest(7, 1, (node_allocation,), b"", {}),
    ]

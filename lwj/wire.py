"""Frames, as every process of an instance sends them.

A frame is a four-byte length and then a msgpack array `(kind, tag, payload)`:

    HELLO    0    (PROTOCOL, version of lwj); the first frame of a connection
    REQUEST  tag  (topic, body, rank); with rank None, the nearest broker that serves the topic answers
    ITEM     tag  one element of a stream
    REPLY    tag  the answer, which ends the request
    ERROR    tag  (errno, message), which ends the request, or with tag 0 the connection
    HANG_UP  tag  None; the client wants no more of this request

Strings may hold bytes that are not UTF-8, as `os.fsdecode` leaves them.
"""

from __future__ import annotations

from errno import EMSGSIZE, EPROTO

import msgpack

from lwj.errors import LwjError, quoted
from lwj.limits import FRAME_BYTES
from lwj.units import format_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Frame = tuple[int, int, Any]

PROTOCOL = 1
HELLO, REQUEST, ITEM, REPLY, ERROR, HANG_UP = KINDS = range(6)
HEADER = 4


def pack(value: object) -> bytes:
    # A new packer each time is safe among threads, and with a small buffer it is cheap.
    packed: bytes = msgpack.Packer(unicode_errors="surrogateescape", buf_size=1024).pack(value)
    return packed


def unpack(packed: bytes | bytearray | memoryview, *, lists: bool = True) -> Any:
    return msgpack.unpackb(packed, unicode_errors="surrogateescape", strict_map_key=False, use_list=lists)


def frame(kind: int, tag: int, payload: object) -> bytes:
    packed = pack((kind, tag, payload))
    if len(packed) > FRAME_BYTES:
        sizes = f"{format_size(len(packed))} passes the limit of {format_size(FRAME_BYTES)}"
        raise LwjError(f"a message of {sizes}; send it in parts", EMSGSIZE)
    return len(packed).to_bytes(HEADER) + packed


class FrameReader:
    """Cuts a byte stream into frames. After an `LwjError` the stream is of no further use."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def next(self) -> Frame | None:
        """The next whole frame, if one has arrived."""
        buffer = self._buffer
        if len(buffer) < HEADER:
            return None
        end = HEADER + int.from_bytes(buffer[:HEADER])
        if end > HEADER + FRAME_BYTES:
            raise self._malformed(f"it claims more than {format_size(FRAME_BYTES)}")
        if len(buffer) < end:
            return None
        try:
            kind, tag, payload = unpack(buffer[HEADER:end])
        except (ValueError, TypeError):
            raise self._malformed("it is no msgpack array of three") from None
        if type(kind) is not int or kind not in KINDS or type(tag) is not int:
            raise self._malformed("its kind or tag is unknown")
        del buffer[:end]
        return kind, tag, payload

    def _malformed(self, why: str) -> LwjError:
        start = quoted(bytes(self._buffer[:16]))
        return LwjError(f"malformed frame starting {start}: {why}; connect with lwj's own client", EPROTO)

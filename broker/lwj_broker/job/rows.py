"""A job as the bytes of its row. Members go by position, which makes a row small and quick to pack."""

from dataclasses import fields
from operator import attrgetter
from typing import Any

import msgpack

from lwj import wire
from lwj.messages.launch import NodeAllocation
from lwj_broker.job.model import Attempt, EngineProgress, Event, Job, Phase, Result, StopCause

_members = attrgetter(*(member.name for member in fields(Attempt)))
_pack = msgpack.Packer(unicode_errors="surrogateescape").pack  # Only the broker's own thread writes rows.


def pack_attempt(attempt: Attempt) -> bytes:
    return wire.pack(_members(attempt))


def unpack_attempt(packed: bytes) -> Attempt:
    return _attempt(wire.unpack(packed, lists=False))


def pack_job(job: Job) -> bytes:
    """All that its submission and its other columns do not say."""
    packed: bytes = _pack((job.phase, _members(job.attempt), job.retries_used, job.losses, job.events))
    return packed


def unpack_into(job: Job, packed: bytes, overrides: bytes | None) -> None:
    phase, attempt, job.retries_used, job.losses, events = wire.unpack(packed, lists=False)
    job.phase, job.attempt, job.events = Phase(phase), _attempt(attempt), tuple(map(Event._make, events))
    if overrides:
        job.overrides = wire.unpack(overrides)
        job.spec = job.submission.overridden(job.id, job.overrides)


def _attempt(members: tuple[Any, ...]) -> Attempt:
    attempt = Attempt(*members)
    attempt.allocation = tuple(NodeAllocation(*node) for node in attempt.allocation)
    attempt.engine = attempt.engine and EngineProgress(*attempt.engine)
    attempt.stop = attempt.stop and StopCause(attempt.stop)
    attempt.result = attempt.result and Result(*attempt.result)
    return attempt

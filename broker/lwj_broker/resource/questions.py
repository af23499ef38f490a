"""What rank 0 asks a rank about its real GPUs, and what it is told."""

from collections.abc import Sequence
from typing import Any, NamedTuple

QUESTIONS, ANSWERS = "gpu-question", "gpu-answer"  # The overlay's channels.

# Why a GPU cannot be used.
LOST, BUSY, HELD = "lost", "busy", "held"


class Load(NamedTuple):
    """What the host's other instances are to know of this one."""

    holdings: Sequence[Sequence[Any]]  # Each is a `Holding`.
    waiting: int
    target: int
    gpu_seconds: float = 0  # Since the last load, for either broker may be newer than the other.
    core_seconds: float = 0


class Question(NamedTuple):
    allocated: Sequence[int] = ()  # The GPUs on which this instance runs jobs.
    needed: int = 0  # How many GPUs its next waiting job needs; 0 if none waits.
    suitable: Sequence[int] = ()
    had_turn: bool = False  # It goes behind those that are otherwise its equals.
    claims: Sequence[Sequence[int]] = ()  # Jobs will take these GPUs now, unless something is in the way.
    load: Sequence[Any] | None = None  # A `Load`, unless the last is still recent.
    is_listing: bool = False


class Unavailable(NamedTuple):
    gpu: int
    cause: str
    reason: str


class Gauge(NamedTuple):
    """What the driver says of one GPU, as far as it can."""

    used_memory: int | None = None
    utilization: int | None = None
    tells_whose_memory: bool | None = None


class Outlook(NamedTuple):
    """What follows from the others' notices. It comes with the answer to a question that has a load."""

    place: int = 0  # In line, from 1; 0 if no job waits.
    start: float | None = None  # Of the next job, by the walltimes.
    to_vacate: Sequence[tuple[int, str]] = ()  # Each GPU, and the user for whom.
    users: Sequence[dict[str, Any]] = ()

"""What rank 0 asks a rank about its real GPUs, and what it is told."""

from collections.abc import Sequence
from typing import NamedTuple

QUESTIONS, ANSWERS = "gpu-question", "gpu-answer"  # The overlay's channels.

# Why a GPU cannot be used.
LOST, BUSY, HELD = "lost", "busy", "held"


class Question(NamedTuple):
    allocated: Sequence[int] = ()  # The GPUs on which this instance runs jobs.
    needed: int = 0  # How many GPUs its next job needs; 0 if none waits.
    suitable: Sequence[int] = ()
    had_turn: bool = False  # It goes to the back of the queue.
    is_claim: bool = False  # The job will take the suitable GPUs now, unless something is in the way.


class Unavailable(NamedTuple):
    gpu: int
    cause: str
    reason: str

"""Acting on many jobs for one request. A million take seconds, and others must be served meanwhile."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from lwj.errors import LwjError
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Request
from lwj_broker.job.model import Job

SLICE_SECONDS = 0.03
PAUSE_SECONDS = 0.001  # Time for a new client to be accepted, heard and answered.


def for_each(rounds: Rounds, request: Request, jobs: Iterator[Job], action: Callable[[Job], object]) -> None:
    """Reply with the number of jobs when the action has been tried on all, or with its first refusal."""
    refusal: LwjError | None = None

    def attempt(job: Job) -> None:
        nonlocal refusal
        try:
            action(job)
        except LwjError as error:
            refusal = refusal or error

    request.hold()
    in_slices(
        rounds, map(attempt, jobs), lambda count: request.fail(refusal) if refusal else request.reply(count)
    )


def in_slices(rounds: Rounds, steps: Iterator[object], then: Callable[[int], object]) -> None:
    """Take all the steps, some in each round, and then tell their number."""

    def take_some(count: int) -> None:
        deadline = time.monotonic() + SLICE_SECONDS
        for taken, _ in enumerate(steps, count + 1):
            count = taken
            if time.monotonic() > deadline:
                rounds.call_later(PAUSE_SECONDS, partial(take_some, count))
                return
        then(count)

    take_some(0)

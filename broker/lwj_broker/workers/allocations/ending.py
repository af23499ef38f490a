"""What the end of an allocation says of its source. Pure."""

from enum import StrEnum, auto
from typing import NamedTuple

from lwj.engines.engine import Status
from lwj.workers import UNREACHABLE
from lwj_broker.executors.external import results


class Verdict(StrEnum):
    FINE = auto()
    SETBACK = auto()  # The source backs off.
    FAILURE = auto()  # It backs off, and pauses if that goes on.
    UNUSED = auto()  # A failure if jobs still wait for the source.


class Ending(NamedTuple):
    verdict: Verdict
    cause: str


def without_workers(title: str, engine: str, status: Status, words: str) -> Ending:
    """No worker of it has joined. `words` is the end of its log."""
    for line in words.splitlines():
        if UNREACHABLE in line:
            said = line.strip().removeprefix("lwj join: ").partition("; ")[0]
            cause = f"the nodes of {title} cannot dial this host ({said})"
            remedy = "set interface under [instance], or if a firewall is in the way"
            return Ending(Verdict.FAILURE, f"{cause}; {remedy}, use lwj start --on {engine}")
    if missing := results.not_installed(title, engine, status, words):
        return Ending(Verdict.FAILURE, missing)
    if status.was_killed:
        return killed(title, status)
    cause = f"{title} ended before a worker joined ({status.words})"
    return Ending(Verdict.FAILURE, results.with_cause(cause, words))


def killed(title: str, status: Status) -> Ending:
    """Preemption is no failure. Yet a site that ends each allocation at once must not be flooded."""
    return Ending(Verdict.SETBACK, f"{title} was ended by the engine: {status.words}")

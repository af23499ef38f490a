"""The change feed, through which every observer hears what has become of jobs.

Changes are collected, and published in batches: before each request, and before each commit. So an observer
costs one call for a batch, not one for each job, and what it writes is committed with the change itself.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from lwj_broker.core.rounds import Rounds
from lwj_broker.job.model import Attempt, Job, Phase, Spec


@dataclass(slots=True)
class Changes:
    """A batch. Its jobs are as they are now, which may be past the transition that lists them."""

    added: list[tuple[Spec, Phase]] = field(default_factory=list)
    # Each with the phase that it left and the one that it entered. For an update, those are the same.
    transitions: list[tuple[Job, Phase, Phase]] = field(default_factory=list)
    ended_attempts: list[tuple[Job, Attempt]] = field(default_factory=list)
    ended: list[Job] = field(default_factory=list)
    purged: list[Job] = field(default_factory=list)
    has_reruns: bool = False  # Some of `added` repeat older jobs.

    def changed(self) -> dict[int, Job]:
        """The jobs of `transitions`, each once."""
        return {job.id: job for job, _, _ in self.transitions}


class ChangeFeed:
    def __init__(self, rounds: Rounds) -> None:
        self._rounds = rounds
        self.pending = Changes()
        self.observers: Sequence[Callable[[Changes], object]] = ()

    def publish(self) -> None:
        """What observers change in their turn, such as the children of a job that failed, follows at once."""
        while (batch := self.pending).transitions or batch.added or batch.purged:
            self.pending = Changes()
            self._rounds.call_each(self.observers, batch)

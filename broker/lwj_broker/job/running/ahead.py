"""Granting ahead: short jobs wait in the shell, each for the booking of the one before it.

That spares each job a round trip and an fsync. A reboot makes every granted job count as started, so
chains stay short and grow only while jobs are ending quickly.
"""

from collections.abc import Iterator

from lwj_broker.job.job import Job

QUICK_SECONDS = 0.05
CHAIN_LENGTH = 16


class Chains:
    def __init__(self) -> None:
        self._chain_of: dict[int, list[Job]] = {}
        self._to_grow: dict[int, list[Job]] = {}
        self.recalled: set[int] = set()

    def begin(self, job: Job) -> None:
        """The job has a booking of its own."""
        if len(job.spec.ids) > 1 and len(job.seats) == 1:
            self._chain_of[job.id] = chain = [job]
            self._to_grow[id(chain)] = chain

    def append(self, tail: Job, heir: Job) -> None:
        self._chain_of[heir.id] = chain = self._chain_of[tail.id]
        chain.append(heir)

    def heirs_of(self, job: Job) -> list[Job]:
        return self._chain_of.get(job.id, [])[1:]

    def leave(self, job: Job, ran_for: float | None) -> None:
        """The job has ended, or with no `ran_for` was given back."""
        self.recalled.discard(job.id)
        chain = self._chain_of.pop(job.id, None)
        if chain is None:
            return
        chain.remove(job)
        self._to_grow[id(chain)] = chain
        if ran_for is not None:
            job.spec.is_quick = ran_for < QUICK_SECONDS

    def open_tails(self) -> Iterator[Job]:
        """The last job of each chain that may grow, and again for as long as the caller appends to it."""
        chains, self._to_grow = self._to_grow, {}
        for chain in chains.values():
            # The shell may have dropped a recalled job already, and would start its heir at once.
            if self.recalled and any(job.id in self.recalled for job in chain):
                continue
            tail = None
            while 0 < len(chain) < CHAIN_LENGTH and chain[-1] is not tail and chain[-1].spec.is_quick:
                tail = chain[-1]
                yield tail

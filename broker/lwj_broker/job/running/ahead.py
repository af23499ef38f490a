"""Granting ahead: short jobs wait in the shell, each for the allocation of the one before it.

That spares each job a round trip and an fsync. A reboot makes every granted job count as started, so
chains grow only while jobs are ending quickly, and hold only a moment's work.
"""

from collections.abc import Iterator

from lwj_broker.job.job import Job

_QUICK_SECONDS = 0.05
_CHAIN_SECONDS = 0.2
_LONGEST_CHAIN = 32  # Of the shortest jobs, enough that a chain does not run dry during a slow fsync.


def _chain_length(ran_for: float) -> int:
    if ran_for >= _QUICK_SECONDS:
        return 1
    return _LONGEST_CHAIN if ran_for * _LONGEST_CHAIN <= _CHAIN_SECONDS else int(_CHAIN_SECONDS / ran_for)


class Chains:
    def __init__(self) -> None:
        self._chain_of: dict[int, list[Job]] = {}
        self._to_grow: dict[int, list[Job]] = {}
        self.recalled: set[int] = set()

    def begin(self, job: Job) -> None:
        """The job has an allocation of its own."""
        if len(job.spec.ids) > 1 and len(job.allocation) == 1:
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
        if ran_for is not None:  # By doubling, for one job that fails at once says little of the others.
            job.spec.chain_length = min(2 * job.spec.chain_length, _chain_length(ran_for))

    def open_tails(self) -> Iterator[Job]:
        """The last job of each chain that may grow, and again for as long as the caller appends to it."""
        chains, self._to_grow = self._to_grow, {}
        for chain in chains.values():
            # The shell may have dropped a recalled job already, and would start its heir at once.
            if self.recalled and any(job.id in self.recalled for job in chain):
                continue
            tail = None
            while chain and chain[-1] is not tail and len(chain) < chain[-1].spec.chain_length:
                tail = chain[-1]
                yield tail

"""Which grant may start when. Pure.

Grants that share an allocation stand in one chain: the first runs, and each of the others waits until all
before it are gone. A job's name keeps leading to its chain after the job has left it, because a grant
that follows that job may already be on its way from the broker.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from lwj.messages.launch import Ended, Grant, Started

Results = dict[tuple[int, int], tuple[Started | None, Ended]]  # By (job, attempt).


class _Chain(deque[Grant]):
    revoked: tuple[int, ...] = ()
    deputy = 0  # The number of the shell that runs it; 0 is this one.


class Grants:
    def __init__(self) -> None:
        self.held: dict[tuple[int, int], None] = {}  # Each (job, attempt), in order, until acknowledged.
        self._chains: dict[int, _Chain] = {}

    def add(self, grant: Grant) -> bool:
        """Whether to start it now. A grant that is held already is ignored."""
        attempt = grant.job, grant.attempt
        if attempt in self.held:
            return False
        self.held[attempt] = None
        chain = None if grant.after is None else self._chains.get(grant.after)
        if chain is None:
            chain = _Chain()
        self._chains[grant.job] = chain
        chain.append(grant)
        return len(chain) == 1

    def waiting(self, job: int) -> Grant | None:
        """The job's grant, if it is here and has not started."""
        chain = self._chains.get(job)
        if not chain or chain[0].job == job:
            return None
        return next((grant for grant in chain if grant.job == job), None)

    def chains(self) -> tuple[tuple[int, ...], ...]:
        """Each job that runs, followed by those that wait for it."""
        running = (chain for job, chain in self._chains.items() if chain and chain[0].job == job)
        return tuple(tuple(grant.job for grant in chain) for chain in running)

    def before_last(self, job: int) -> int | None:
        """Which job the last of this one's chain waits for."""
        chain = self._chains[job]
        return chain[-2].job if len(chain) > 1 else None

    def hand_over(self, job: int, deputy: int) -> Sequence[Grant]:
        """Note that a deputy runs the job's chain from now on, and return the chain."""
        chain = self._chains[job]
        chain.deputy = deputy
        return chain

    def deputy_of(self, job: int | None) -> int:
        return self._chains[job].deputy if job in self._chains else 0

    def length_of_chain(self, job: int) -> int:
        return len(self._chains[job])

    def revoke(self, job: int) -> Grant | None:
        grant = self.waiting(job)
        if grant is not None:
            chain = self._chains[job]
            chain.remove(grant)
            if job not in chain.revoked:
                chain.revoked += (job,)
            del self.held[job, grant.attempt]
        return grant

    def end(self, job: int) -> Grant | None:
        """Note that every process of a job is gone. Returns the grant to start in its place."""
        chain = self._chains[job]
        chain.popleft()
        if chain:
            return chain[0]
        for revoked in chain.revoked:
            if self._chains.get(revoked) is chain:
                del self._chains[revoked]
        chain.revoked = ()
        return None

    def forget(self, job: int, attempt: int) -> None:
        """Drop a job that has ended, once the broker has its result."""
        del self.held[job, attempt]
        if (job, attempt + 1) not in self.held:
            self._chains.pop(job, None)

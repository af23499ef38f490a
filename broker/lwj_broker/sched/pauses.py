"""Keeping a sweep off a GPU on which its jobs fail at once.

Such a GPU is always the first to be free again, so it would get every job. After a few quick failures in a
row it is paused for that group. If that leaves the group no GPU, the script is to blame, and the pauses
are ignored.
"""

from collections import Counter
from collections.abc import Collection

from .placing import Layout
from .pool import Allocation, Pool
from .request import GpuId, ResourceRequest

FAILURES_IN_A_ROW = 3


class Pauses:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.failures: dict[int | None, Counter[GpuId]] = {}
        """By group, the quick failures in a row on each GPU."""
        self._on_trial: dict[int | None, set[GpuId]] = {}

    def fail(self, group: int | None, gpus: Collection[GpuId]) -> list[GpuId]:
        """Returns the GPUs that this failure pauses for the first time."""
        failures = self.failures.setdefault(group, Counter())
        newly = [gpu for gpu in gpus if failures[gpu] == FAILURES_IN_A_ROW - 1]
        failures.update(gpus)
        return [gpu for gpu in newly if gpu not in self._on_trial.get(group, ())]

    def clear(self, group: int | None, gpus: Collection[GpuId]) -> bool:
        """Returns whether any of them had failed."""
        failures = self.failures.get(group, Counter())
        self._on_trial.get(group, set()).difference_update(gpus)
        return sum(failures.pop(gpu, 0) for gpu in gpus) > 0

    def try_once(self, group: int | None, gpu: GpuId) -> None:
        """Let one more job find out whether it was only some inputs that were bad."""
        if gpu in self.of(group):
            self.failures[group][gpu] = FAILURES_IN_A_ROW - 1
            self._on_trial.setdefault(group, set()).add(gpu)

    def forget(self, group: int | None) -> None:
        self.failures.pop(group, None)
        self._on_trial.pop(group, None)

    def of(self, group: int | None) -> frozenset[GpuId]:
        failures = self.failures.get(group, Counter())
        return frozenset(gpu for gpu, count in failures.items() if count >= FAILURES_IN_A_ROW)

    def has_failed(self, allocation: Allocation) -> bool:
        """Whether the latest job of its group on any of its GPUs failed at once."""
        failures = self.failures.get(allocation.group, ())
        return any((use.node.rank, gpu) in failures for use in allocation.usages for gpu, _ in use.gpu_shares)

    def layout(self, request: ResourceRequest, group: int | None) -> Layout | None:
        """As `Pool.allocatable_layout`, avoiding as much as can be of what is paused or the job avoids."""
        if self._pool.longest_runs:
            request = self._pool.timed(request, group)
        wanted = request.gpus
        if wanted is None or not (wanted.avoided or group in self.failures):
            return self._pool.allocatable_layout(request)
        paused = self.of(group)
        for avoided in (wanted.avoided | paused, paused, frozenset()):
            if layout := self._pool.allocatable_layout(request.avoiding(avoided)):
                return layout
        return None

"""The locks that keep other instances off this shell's GPUs.

The shell holds them, because it outlives a broker. Its tasks inherit them, because they can outlive it.
"""

from __future__ import annotations

import os
from collections.abc import Container, Iterable

from lwj.messages.launch import Claim, Configure, StartRequest
from lwj.resource.inventory import Inventory


class GpuLocks:
    def __init__(self) -> None:
        self.descriptors: dict[int, list[int]] = {}
        """By job."""

    def claim(self, order: Claim) -> str | None:
        """Lock a job's GPUs, or return why not."""
        return self._lock(order.job, order.folder, order.holder, order.uuids)

    def claim_for(self, request: StartRequest, configuration: Configure, inventory: Inventory) -> bool:
        """Lock those of a prefetched job, if the job before it could not hand its locks on."""
        from lwj.host import hostlocks

        uuids = [str(inventory.gpus[gpu].uuid) for gpu in request.allocation[0].all_gpus()]
        holder = hostlocks.holder_id(inventory.host + configuration.uri)
        return self._lock(request.job, configuration.lock_dir, holder, uuids) is None

    def hand_on(self, job: int, successor: int) -> None:
        if job in self.descriptors:
            self.descriptors[successor] = self.descriptors.pop(job)

    def pass_on(self, job: int, inheritable: bool) -> None:
        """Say whether processes that are spawned from now on inherit this job's locks."""
        for descriptor in self.descriptors.get(job, ()):
            os.set_inheritable(descriptor, inheritable)

    def release_unused(self, started: Container[int]) -> None:
        """Drop the claims for which an earlier broker sent no start request. The new one makes its own."""
        for job in list(self.descriptors):
            if job not in started:
                self.release(job)

    def release(self, job: int) -> None:
        for descriptor in self.descriptors.pop(job, ()):
            os.close(descriptor)

    def _lock(self, job: int, path: str, holder: int, uuids: Iterable[str]) -> str | None:
        from lwj.host import hostlocks

        earlier = self.descriptors.get(job, ())  # They go last, so that a GPU of both is never unlocked.
        held = self.descriptors[job] = []
        try:
            with hostlocks.shared_folder(path) as folder:
                for uuid in uuids:
                    descriptor = hostlocks.lock_gpu(folder, uuid, holder)
                    if descriptor is None:
                        self.release(job)
                        return "just taken by another instance"
                    held.append(descriptor)
        except OSError as error:
            self.release(job)
            return hostlocks.explain(path, error)
        finally:
            for descriptor in earlier:
                os.close(descriptor)
        return None

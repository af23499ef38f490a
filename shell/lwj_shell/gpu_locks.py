"""The locks that keep other instances off this shell's GPUs.

The shell holds them, because it outlives a broker. Its tasks inherit them, because they can outlive it.
"""

from __future__ import annotations

import os
from collections.abc import Container

from lwj.messages.launch import Claim


class GpuLocks:
    def __init__(self) -> None:
        self.descriptors: dict[int, list[int]] = {}
        """By job."""

    def claim(self, order: Claim) -> str | None:
        """Lock a job's GPUs, or return why not."""
        from lwj.host import hostlocks

        self.release(order.job)
        held = self.descriptors[order.job] = []
        try:
            with hostlocks.shared_folder(order.folder) as folder:
                for uuid in order.uuids:
                    descriptor = hostlocks.lock_gpu(folder, uuid, order.holder)
                    if descriptor is None:
                        self.release(order.job)
                        return "just taken by another instance"
                    held.append(descriptor)
        except OSError as error:
            self.release(order.job)
            return hostlocks.explain(order.folder, error)
        return None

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

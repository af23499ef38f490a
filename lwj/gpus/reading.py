"""What a driver says of the use of one GPU at one moment. None stands for what it cannot tell."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple


class Process(NamedTuple):
    pid: int
    memory: int | None = None
    utilization: int | None = None


class Reading(NamedTuple):
    used_memory: int | None = None
    utilization: int | None = None  # In percent.
    processes: Sequence[Process] | None = None

    @classmethod
    def of(cls, members: Sequence[Any]) -> "Reading":
        """From JSON."""
        used_memory, utilization, processes = members
        return cls(used_memory, utilization, processes and list(map(Process._make, processes)))

    def tells_whose_memory(self) -> bool:
        """In a container the driver gives the host's process ids, and on WSL no process's memory."""
        return self.processes is not None and all(
            process.memory is not None and os.path.exists(f"/proc/{process.pid}")
            for process in self.processes
        )

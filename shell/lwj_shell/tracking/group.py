"""All that `tracking` knows of a job."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from lwj.messages.launch import StartRequest
from lwj_shell.tracking.memory import Usage

if TYPE_CHECKING:
    from lwj_shell.tracking.cgroup import JobGroup


class ProcessGroup(Protocol):
    """One job's processes on this node: its tasks, and all that descend from them."""

    start_request: StartRequest
    starting_time: float
    tag: int
    pids: dict[int, int]
    live: set[int]
    orphans: set[int]
    strays: int
    usage: Usage
    memory_limit: int
    cgroup: JobGroup | None

    def roots(self) -> set[int]: ...
    def settle(self) -> None: ...
    def run_out_of_memory(self) -> None: ...

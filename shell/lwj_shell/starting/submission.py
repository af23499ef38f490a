"""What the jobs of one submission share, so that each of them costs little more than its spawn."""

from __future__ import annotations

from typing import Any

from lwj import wire
from lwj.messages.launch import StartRequest
from lwj.resource.inventory import Inventory
from lwj_shell.starting import rlimits
from lwj_shell.starting.environment import Environments

_MOST_CACHED = 64
# A job that has any of these of its own shares no environment with the others.
_SHAPING = frozenset(
    (
        "environ", "options", "ntasks", "mem", "gpu-mask",
        "opts.ntasks", "opts.cores-per-task", "opts.gpus-per-task", "opts.gpu-mem",
    )
)  # fmt: skip


class Submission:
    __slots__ = ("environments", "fields", "found", "rlimits")

    def __init__(self, fields: dict[str, Any], uri: str, inventory: Inventory) -> None:
        self.fields = fields
        self.environments = Environments(fields, uri, inventory)
        self.rlimits = rlimits.of_job(fields)
        self.found: tuple[object, bytes] = None, b""  # The latest search of PATH, and its result.


class Submissions:
    def __init__(self, uri: str, inventory: Inventory) -> None:
        self._uri = uri
        self._inventory = inventory
        self._cached: dict[bytes, Submission] = {}

    def of(self, start_request: StartRequest) -> Submission:
        submission = self._cached.get(start_request.shared)
        if submission is None:
            if len(self._cached) >= _MOST_CACHED:
                del self._cached[next(iter(self._cached))]
            submission = Submission(wire.unpack(start_request.shared), self._uri, self._inventory)
            self._cached[start_request.shared] = submission
        if _SHAPING.isdisjoint(start_request.own):
            return submission
        return Submission(submission.fields | start_request.own, self._uri, self._inventory)

"""A job in the broker's memory."""

from dataclasses import dataclass
from typing import Any

from lwj.idset import IdSet
from lwj.job import states
from lwj.messages.launch import NodeAllocation


@dataclass(slots=True, eq=False)
class Spec:
    """What the jobs of one submission have in common. Its ids and fields never change."""

    ids: range
    fields: dict[str, Any]
    queue_length: int = 1  # How many of its jobs may share an allocation, going by the latest that ended.


class Job:
    """`own` holds the fields in which this job differs from its spec. Change it through the manager."""

    __slots__ = ("id", "own", "spec", "state")

    def __init__(self, job_id: int, state: str, spec: Spec, own: dict[str, Any]) -> None:
        self.id = job_id
        self.state = state
        self.spec = spec
        self.own = own

    def get(self, key: str, default: Any = None) -> Any:
        own = self.own
        return own[key] if key in own else self.spec.fields.get(key, default)

    @property
    def attempt(self) -> int:
        attempt: int = self.own.get("attempt", 1)
        return attempt

    @property
    def has_ended(self) -> bool:
        return self.state in states.ENDED

    @property
    def is_dispatched(self) -> bool:
        """Whether shells have it. A job that was prefetched is still `submitted`."""
        return "seats" in self.own and not self.has_ended

    @property
    def allocation(self) -> tuple[NodeAllocation, ...]:
        allocation: tuple[NodeAllocation, ...] = self.own.get("seats", ())
        return allocation

    @property
    def ranks(self) -> list[int]:
        return [node_allocation.rank for node_allocation in self.allocation]

    @property
    def fields(self) -> dict[str, Any]:
        """All of it, by key, for `lwj.job.views`."""
        fields = {**self.spec.fields, **self.own, "id": self.id, "state": self.state}
        if self.allocation and "follows" not in fields:
            fields["nnodes"] = self.own.get("nnodes") or len(self.allocation)
            fields.setdefault("R_lite", [_r_lite(node_allocation) for node_allocation in self.allocation])
        return fields


def _r_lite(node_allocation: NodeAllocation) -> dict[str, Any]:
    children = {"core": str(IdSet(node_allocation.cores))}
    if node_allocation.gpus:
        children["gpu"] = str(IdSet(gpu for gpus in node_allocation.gpus for gpu in gpus))
    return {"children": children, "rank": node_allocation.rank}

"""An instance's ranks as Slurm's nodes. A node has the name of its host, which ranks may share."""

from __future__ import annotations

from collections import Counter

from lwj.client import Client
from lwj_slurm.values import MEGABYTE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lwj.client import Body

STATE_CODES = {
    "allocated": "alloc",
    "mixed": "mix",
    "idle": "idle",
    "drained": "drain",
    "draining": "drng",
    "down": "down",
}


class Node:
    def __init__(self, rank: Body) -> None:
        """A rank that is down has only a host and a reason."""
        self.name: str = rank["host"] or f"rank{rank['rank']}"
        self.reason: str | None = rank["reason"]
        self.is_up = "cores" in rank
        self.cpus: int = rank.get("cores", 0)
        self.allocated_cpus = self.cpus - int(rank.get("free_cores", 0))
        self.megabytes: int = rank.get("mem", 0) // MEGABYTE
        self.free_megabytes: int = rank.get("free_mem", 0) // MEGABYTE
        self.gpus: list[Body] = rank.get("gpus", [])
        self.has_any_gpus: bool = rank.get("placeholders", False)

    @property
    def state(self) -> str:
        if not self.is_up:
            return "down"
        if self.reason:
            return "draining" if self.allocated_cpus else "drained"
        if not self.allocated_cpus:
            return "idle"
        return "allocated" if self.allocated_cpus >= self.cpus else "mixed"

    def gres(self, *, used: bool = False) -> str:
        """A GPU's type is its model, in one word."""
        models: Counter[str] = Counter()
        for gpu in self.gpus:
            models["_".join((gpu["model"] or "").split())] += bool(gpu["jobs"]) or not used
        return (
            ",".join(f"gpu:{model}{':' if model else ''}{count}" for model, count in models.items())
            or "(null)"
        )


def of(client: Client) -> list[Node]:
    listed = client.call("resource.list", {"probe": False}, repeatable=True)
    absent = [rank for rank in listed["unavailable"] if rank["state"] == "unreachable"]
    down = [{name: rank[name] for name in ("rank", "host", "reason")} for rank in (*listed["lost"], *absent)]
    return list(map(Node, sorted([*listed["ranks"], *down], key=lambda rank: rank["rank"])))

"""Which of torchrun's variables a job gets. Pure.

No TORCHELASTIC_* variable is set. They promise torchrun's agent, and tasks would wait for its store.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from lwj.messages.launch import NodeAllocation

# What a process that starts its own workers reads: Lightning the first, and torchrun the second.
LAUNCHER_PORTS = ("MASTER_PORT", "PET_MASTER_PORT")
VARIABLES = (
    *("RANK", "LOCAL_RANK", "GROUP_RANK", "ROLE_RANK", "NODE_RANK"),
    *("WORLD_SIZE", "LOCAL_WORLD_SIZE", "GROUP_WORLD_SIZE", "ROLE_WORLD_SIZE"),
    *("MASTER_ADDR", *LAUNCHER_PORTS),
)


def wants_port(fields: Mapping[str, Any], node: NodeAllocation) -> bool:
    return (_counts_tasks(fields) or _is_launcher(fields, node)) and _is_on(fields)


def wants_ranks(fields: Mapping[str, Any], node: NodeAllocation) -> bool:
    return _counts_tasks(fields) and not _is_launcher(fields, node) and _is_on(fields)


def of_node(size: int, allocation: Sequence[NodeAllocation], node: NodeAllocation) -> dict[str, int]:
    index = allocation.index(node)
    return {
        "WORLD_SIZE": size,
        "ROLE_WORLD_SIZE": size,
        "LOCAL_WORLD_SIZE": node.ntasks,
        "GROUP_WORLD_SIZE": len(allocation),
        "GROUP_RANK": index,
        "NODE_RANK": index,  # Lightning prefers this one, so the submitter's must not get through.
    }


def of_task(task: bytes, local: bytes) -> dict[bytes, bytes]:
    return {b"RANK": task, b"ROLE_RANK": task, b"LOCAL_RANK": local}


def _is_on(fields: Mapping[str, Any]) -> bool:
    return fields.get("options", {}).get("torch", True) is True


def _counts_tasks(fields: Mapping[str, Any]) -> bool:
    return fields["ntasks"] > 1 or "opts.ntasks" in fields


def _is_launcher(fields: Mapping[str, Any], node: NodeAllocation) -> bool:
    """A lone task with several GPUs starts a process for each, which Lightning won't under LOCAL_RANK."""
    return fields["ntasks"] == 1 and bool(node.gpus) and len(node.gpus[0]) > 1

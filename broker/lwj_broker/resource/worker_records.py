"""What the store says of workers. It is read from there, so that a stopped instance can tell it too."""

from typing import NamedTuple

from lwj import wire
from lwj.messages.packing import unpack_messages
from lwj.resource.inventory import Inventory
from lwj_broker.storage.store import Store

TABLE = "workers"  # `workers.roster` writes it.


class WorkerRecord(NamedTuple):
    inventory: Inventory
    has_left: bool
    cause: str | None  # Why it is to leave, or has left.
    joined_time: float
    end_time: float | None
    left_time: float | None


def read(store: Store, first_former: int | None = None) -> dict[int, WorkerRecord]:
    """By rank: those that have not left, and from the rank `first_former` up those that have."""
    if not store.has_table(TABLE):
        return {}
    records = {}
    query = f"SELECT rank, inventory, facts, has_left FROM {TABLE} WHERE NOT has_left OR rank >= ?"
    for rank, packed_inventory, packed_facts, has_left in store.read(query, [first_former]):
        (inventory,), facts = unpack_messages(packed_inventory), wire.unpack(packed_facts)
        times = facts["joined_time"], facts["end_time"], facts.get("left_time")
        records[rank] = WorkerRecord(inventory, bool(has_left), facts["cause"], *times)
    return records

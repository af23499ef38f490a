"""The ranks and GPUs that take no new jobs. They stay drained across a restart."""

from lwj.resource.inventory import Inventory
from lwj_broker.sched.scheduler import Scheduler
from lwj_broker.storage.store import Store, to_blob, to_text

DRAINED = "drained"
_WHOLE_RANK = ""
# For a worker, `rank` holds text: see `_owner`.
_SCHEMA = """CREATE TABLE IF NOT EXISTS drains (
    rank INTEGER, card TEXT, reason BLOB, PRIMARY KEY (rank, card))"""


class Drains:
    """`gpu` is an index into the rank's inventory, or None for the rank itself."""

    def __init__(self, store: Store, scheduler: Scheduler) -> None:
        self.store = store
        self._scheduler = scheduler
        self._reasons: dict[int, dict[int | None, str]] = {}  # Of the scheduler's nodes.
        store.declare(_SCHEMA)

    def reason(self, rank: int, gpu: int | None) -> str | None:
        return self._reasons.get(rank, {}).get(gpu)

    def of(self, inventory: Inventory) -> dict[int | None, str]:
        """The reasons by `gpu`, whether or not the scheduler has the node."""
        if inventory.rank in self._reasons:
            return self._reasons[inventory.rank]
        return self._saved(inventory)

    def restore(self, inventory: Inventory) -> None:
        self._reasons.setdefault(inventory.rank, {})
        for gpu, reason in self._saved(inventory).items():
            self._block(inventory.rank, gpu, reason)

    def forget_node(self, rank: int) -> None:
        """Its drains stay in the store."""
        self._reasons.pop(rank, None)

    def add(self, rank: int, gpu: int | None, reason: str) -> None:
        self.add_to(self._scheduler.nodes[rank].inventory, gpu, reason)

    def add_to(self, inventory: Inventory, gpu: int | None, reason: str) -> None:
        row = _owner(inventory), _lasting_name(inventory, gpu), to_blob(reason)
        self.store.write("INSERT OR REPLACE INTO drains VALUES (?, ?, ?)", row)
        if inventory.rank in self._reasons:
            self._block(inventory.rank, gpu, reason)

    def remove(self, inventory: Inventory, gpu: int | None) -> None:
        key = _owner(inventory), _lasting_name(inventory, gpu)
        self.store.write("DELETE FROM drains WHERE rank = ? AND card = ?", key)
        if inventory.rank in self._reasons:
            self._reasons[inventory.rank].pop(gpu, None)
            self._scheduler.unblock(inventory.rank, gpu, DRAINED)

    def _saved(self, inventory: Inventory) -> dict[int | None, str]:
        saved = dict(self.store.read("SELECT card, reason FROM drains WHERE rank = ?", [_owner(inventory)]))
        return {
            gpu: to_text(reason)
            for gpu in (None, *range(len(inventory.gpus)))
            if (reason := saved.get(_lasting_name(inventory, gpu)))
        }

    def _block(self, rank: int, gpu: int | None, reason: str) -> None:
        self._reasons[rank][gpu] = reason
        self._scheduler.block(rank, gpu, DRAINED, f"{DRAINED}: {reason}")


def _owner(inventory: Inventory) -> int | str:
    """A worker gets a new rank whenever it joins. SQLite would take a bare name like `1e3` for a number."""
    return f"worker {inventory.name}" if inventory.name else inventory.rank


def _lasting_name(inventory: Inventory, device: int | None) -> str:
    """An index means another GPU under another mask."""
    if device is None:
        return _WHOLE_RANK
    gpu = inventory.gpus[device]
    return gpu.uuid or ascii(gpu.name)

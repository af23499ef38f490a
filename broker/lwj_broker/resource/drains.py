"""The ranks and GPUs that take no new jobs. They stay drained across a restart."""

from lwj.resource.inventory import Inventory
from lwj_broker.sched.scheduler import Scheduler
from lwj_broker.storage.store import Store, to_blob, to_text

DRAINED = "drained"
_WHOLE_RANK = ""
_SCHEMA = """CREATE TABLE IF NOT EXISTS drains (
    rank INTEGER, card TEXT, reason BLOB, PRIMARY KEY (rank, card))"""


class Drains:
    """`gpu` is an index into the rank's inventory, or None for the rank itself."""

    def __init__(self, store: Store, scheduler: Scheduler) -> None:
        self._store = store
        self._scheduler = scheduler
        self._reasons: dict[tuple[int, int | None], str] = {}
        store.declare(_SCHEMA)

    def reason(self, rank: int, gpu: int | None) -> str | None:
        return self._reasons.get((rank, gpu))

    def restore(self, inventory: Inventory) -> None:
        rank = inventory.rank
        saved = dict(self._store.read("SELECT card, reason FROM drains WHERE rank = ?", [rank]))
        for gpu in None, *range(len(inventory.gpus)):
            if reason := saved.get(self._lasting_name(rank, gpu)):
                self._block(rank, gpu, to_text(reason))

    def add(self, rank: int, gpu: int | None, reason: str) -> None:
        row = rank, self._lasting_name(rank, gpu), to_blob(reason)
        self._store.write("INSERT OR REPLACE INTO drains VALUES (?, ?, ?)", row)
        self._block(rank, gpu, reason)

    def remove(self, rank: int, gpu: int | None) -> None:
        key = rank, self._lasting_name(rank, gpu)
        self._store.write("DELETE FROM drains WHERE rank = ? AND card = ?", key)
        self._reasons.pop((rank, gpu), None)
        self._scheduler.unblock(rank, gpu, DRAINED)

    def _block(self, rank: int, gpu: int | None, reason: str) -> None:
        self._reasons[rank, gpu] = reason
        self._scheduler.block(rank, gpu, DRAINED, f"{DRAINED}: {reason}")

    def _lasting_name(self, rank: int, device: int | None) -> str:
        """An index means another GPU under another mask."""
        if device is None:
            return _WHOLE_RANK
        gpu = self._scheduler.nodes[rank].inventory.gpus[device]
        return gpu.uuid or ascii(gpu.name)

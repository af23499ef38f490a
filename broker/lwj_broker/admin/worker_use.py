"""Whether an instance uses workers. Any request of `workers.*` would load that service, for good."""

from lwj_broker.core.router import Request, handles
from lwj_broker.storage.store import Store


class WorkerUse:
    def __init__(self, store: Store) -> None:
        self._store = store

    @handles("instance.uses-workers")
    def uses_workers(self, request: Request) -> bool:
        return self._store.has_table("workers")

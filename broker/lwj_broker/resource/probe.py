"""A look at who else uses this rank's real GPUs: foreign processes, other instances, and those that wait."""

import os
import time
from collections.abc import Collection
from pathlib import Path

from lwj.errors import LwjError, printable
from lwj.gpus.driver_errors import GpuLostError
from lwj.gpus.drivers import Driver
from lwj.host import hostlocks, users
from lwj.resource.inventory import Inventory
from lwj_broker.resource.questions import BUSY, HELD, LOST, Question, Unavailable
from lwj_broker.resource.turns import Ticket, WaitingRoom, deal

# Desktops that open a compute context. The kernel keeps 15 characters of a name.
DISPLAY_SERVERS = ("Xorg", "Xwayland", "gnome-shell", "gnome-remote-de", "kwin_", "mutter", "cosmic-comp")


class Prober:
    """`look` blocks on the driver, so it runs in a thread, one call at a time."""

    def __init__(
        self, inventory: Inventory, driver: Driver, folder: str, holder: int, *, skip_busy: bool
    ) -> None:
        self._uuids = {index: gpu.uuid for index, gpu in enumerate(inventory.gpus) if gpu.uuid}
        self._driver = driver
        self._folder = folder
        self._holder = holder
        self._skip_busy = skip_busy
        self._room = WaitingRoom(holder)
        self._waiting_since: float | None = None

    def look(self, question: Question) -> list[Unavailable]:
        """Take, keep or give up this rank's place in the queue, and list the GPUs that it may not use."""
        if question.had_turn or not question.needed:
            self._waiting_since = None
        if question.needed and self._waiting_since is None:
            self._waiting_since = time.time()
        try:
            with hostlocks.shared_folder(self._folder) as folder:
                return self._look(folder, question)
        except OSError as error:
            return [Unavailable(gpu, BUSY, hostlocks.explain(self._folder, error)) for gpu in self._uuids]

    def _look(self, folder: int, question: Question) -> list[Unavailable]:
        found = {gpu: self._unavailable(folder, gpu, gpu in question.allocated) for gpu in self._uuids}
        unavailable_gpus = {gpu: unavailable for gpu, unavailable in found.items() if unavailable}
        # No turn brings a GPU that a foreign process has, and waiting for it would idle the others.
        hopeless = {gpu for gpu, unavailable in unavailable_gpus.items() if unavailable.cause != HELD}
        ticket = self._ticket(question, hopeless)
        self._room.post(folder, ticket)
        others = self._room.others(folder)
        usable = {gpu: uuid for gpu, uuid in self._uuids.items() if gpu not in unavailable_gpus}
        free = [uuid for gpu, uuid in usable.items() if gpu not in question.allocated]
        dealt = deal(free, [*others, ticket] if ticket else others)
        # A GPU that is shared between jobs would never come free if more kept joining them.
        unserved = [
            other
            for other in sorted(others)
            if list(dealt.values()).count(other) < other.count and (ticket is None or other < ticket)
        ]
        for gpu, uuid in usable.items():
            due = dealt.get(uuid) or next((other for other in unserved if uuid in other.suitable), None)
            if due and due is not ticket:
                unavailable_gpus[gpu] = Unavailable(
                    gpu, HELD, f"kept for the turn of {_instance_of(due.holder)}"
                )
        if question.is_claim and unavailable_gpus.keys().isdisjoint(question.suitable):
            self._room.post(folder, None)
        return list(unavailable_gpus.values())

    def _ticket(self, question: Question, hopeless: Collection[int]) -> Ticket | None:
        suitable = [self._uuids[gpu] for gpu in sorted(question.suitable) if gpu not in hopeless]
        if self._waiting_since is None or len(suitable) < question.needed:
            return None
        return Ticket(self._waiting_since, self._holder, question.needed, tuple(suitable))

    def _unavailable(self, folder: int, gpu: int, is_allocated: bool) -> Unavailable | None:
        uuid = self._uuids[gpu]
        try:
            pids = self._driver.computing_pids(uuid)
        except GpuLostError as error:
            return Unavailable(gpu, LOST, str(error))
        except LwjError as error:
            if self._skip_busy:  # Anybody may be computing there.
                return Unavailable(gpu, BUSY, str(error))
            pids = []
        try:
            holders = hostlocks.gpu_holders(folder, uuid, self._holder)
        except OSError as error:
            return Unavailable(gpu, BUSY, hostlocks.explain(self._folder, error))
        for holder in holders:
            if holder != self._holder:
                return Unavailable(gpu, HELD, f"held by {_instance_of(holder)}")
        if self._skip_busy:
            for pid in pids:
                if foreign_process := _foreign_process(pid, is_allocated):
                    return Unavailable(gpu, BUSY, f"in use by {foreign_process}")
        return None


def _foreign_process(pid: int, beside_own_job: bool) -> str | None:
    """Describe a process that computes on a GPU, unless it does not count."""
    process = Path(f"/proc/{pid}")
    try:
        uid, name = process.stat().st_uid, (process / "comm").read_text(errors="replace").strip()
    except OSError:
        # In a container the driver gives the host's process ids, even for our own tasks.
        return None if beside_own_job else f"process {pid}, which cannot be seen from here"
    if name == "X" or name.startswith(DISPLAY_SERVERS) or (beside_own_job and uid == os.getuid()):
        return None
    return f"{_user(uid)} (process {pid}, {printable(name)})"


def _instance_of(holder: int) -> str:
    uid = hostlocks.uid_of(holder)
    return f"{'another' if uid == os.getuid() else 'an'} instance of {_user(uid)}"


def _user(uid: int) -> str:
    return users.name_of(uid) or f"user {uid}"

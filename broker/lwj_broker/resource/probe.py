"""A look at who else uses this rank's real GPUs: foreign processes, other instances, and those that wait."""

import os
from collections.abc import Collection

from lwj.errors import LwjError
from lwj.gpus import foreign
from lwj.gpus.driver_errors import GpuLostError
from lwj.gpus.drivers import Driver
from lwj.host import hostlocks, users
from lwj.resource.inventory import Inventory
from lwj_broker.resource.box import fair_share
from lwj_broker.resource.box.fair_share import Box
from lwj_broker.resource.box.notices import Holding, Ticket
from lwj_broker.resource.box.turns import Turns
from lwj_broker.resource.box.usage_log import Used
from lwj_broker.resource.box.users import describe
from lwj_broker.resource.questions import BUSY, HELD, LOST, Load, Outlook, Question, Unavailable


class Prober:
    """`look` blocks on the driver, so it runs in a thread, one call at a time."""

    def __init__(
        self, inventory: Inventory, driver: Driver, folder: str, holder: int, *, skip_busy: bool
    ) -> None:
        self._host = inventory.host
        self._uuids = {index: gpu.uuid for index, gpu in enumerate(inventory.gpus) if gpu.uuid}
        self._indexes = {uuid: index for index, uuid in self._uuids.items()}
        # With those that this instance may not use, so that all instances count the same GPUs.
        self._names = {gpu.uuid: gpu.name for gpu in (*driver.gpus, *inventory.gpus) if gpu.uuid}
        self._driver = driver
        self._folder = folder
        self._holder = holder
        self._skip_busy = skip_busy
        self._turns = Turns(holder)

    def look(self, question: Question) -> tuple[list[Unavailable], Outlook | None]:
        """Take, keep or give up this rank's place in line, and list the GPUs that it may not use."""
        try:
            with hostlocks.shared_folder(self._folder) as folder:
                return self._look(folder, question)
        except OSError as error:
            reason = hostlocks.explain(self._folder, error)
            return [Unavailable(gpu, BUSY, reason) for gpu in self._uuids], None

    def _look(self, folder: int, question: Question) -> tuple[list[Unavailable], Outlook | None]:
        turns = self._turns
        if question.load:
            holdings, waiting, target, *used = Load(*question.load)
            turns.announce(folder, [Holding(*each) for each in holdings], waiting, target, Used(*used))
        holders, unavailable = self._survey(folder, question.allocated)
        # No turn brings a GPU that a foreign process has, and waiting for it would idle the others.
        hopeless = {gpu for gpu, found in unavailable.items() if found.cause != HELD}
        others = turns.look(folder, had_turn=question.had_turn)
        next_ticket = turns.ticket_for((question.needed, self._named(set(question.suitable) - hopeless)))
        claimed = {gpu for claim in question.claims for gpu in claim}
        ticket = turns.ticket_for((len(question.claims[0]), self._named(claimed))) if claimed else next_ticket
        outlook = None
        if others or question.load:
            tickets = [*others, ticket] if ticket else others
            box = turns.box(folder, holders, tickets, len(claimed.union(question.allocated)))
            outlook = self._outlook(box, question, next_ticket) if question.load else None
            for uuid, due in turns.kept_for_others(box).items():
                if (gpu := self._indexes.get(uuid)) is not None:
                    kept = Unavailable(gpu, HELD, f"kept for the turn of {_instance_of(due)}")
                    unavailable.setdefault(gpu, kept)
        turns.post(folder, next_ticket if claimed.isdisjoint(unavailable) else next_ticket or ticket)
        return list(unavailable.values()), outlook

    def _outlook(self, box: Box, question: Question, ticket: Ticket | None) -> Outlook:
        vacated = self._turns.to_vacate(box).items()
        outlook = Outlook(
            to_vacate=[(self._indexes[uuid], users.label_of(hostlocks.uid_of(due))) for uuid, due in vacated],
            users=describe(box, self._host, self._names) if question.is_listing else (),
        )
        if ticket is None or ticket not in box.tickets:
            return outlook
        place, start = fair_share.place_in_line(box, ticket), fair_share.expected_start(box, ticket)
        return outlook._replace(place=place, start=start)

    def _named(self, gpus: Collection[int]) -> tuple[str, ...]:
        return tuple(self._uuids[gpu] for gpu in sorted(gpus))

    def _survey(
        self, folder: int, allocated: Collection[int]
    ) -> tuple[dict[str, int | None], dict[int, Unavailable]]:
        """Who holds each of the host's GPUs, with None for one that is free, and which are in the way."""
        holders: dict[str, int | None] = {}
        unavailable: dict[int, Unavailable] = {}
        for uuid in self._names:
            gpu = self._indexes.get(uuid)
            holder, found = self._holder if gpu in allocated else None, None
            try:
                if (other := self._other_holder(folder, uuid)) is not None:
                    holder = other
            except OSError as error:
                found = BUSY, hostlocks.explain(self._folder, error)
            if gpu is not None and (found := found or self._obstacle(uuid, holder)):
                unavailable[gpu] = Unavailable(gpu, *found)
            if holder is not None or not found:
                holders[uuid] = holder
        return holders, unavailable

    def _other_holder(self, folder: int, uuid: str) -> int | None:
        holders = hostlocks.gpu_holders(folder, uuid, self._holder)
        return next((holder for holder in holders if holder != self._holder), None)

    def _obstacle(self, uuid: str, holder: int | None) -> tuple[str, str] | None:
        """Why one of this rank's GPUs cannot be used: the cause, and the reason."""
        try:
            pids = self._driver.computing_pids(uuid)
        except GpuLostError as error:
            return LOST, str(error)
        except LwjError as error:
            if self._skip_busy:  # Anybody may be computing there.
                return BUSY, str(error)
            pids = []
        if holder is not None and holder != self._holder:
            return HELD, f"held by {_instance_of(holder)}"
        for pid in pids if self._skip_busy else ():
            if foreign_process := _foreign_process(pid, beside_own_job=holder is not None):
                return BUSY, f"in use by {foreign_process}"
        return None


def _foreign_process(pid: int, beside_own_job: bool) -> str | None:
    """Describe a process that computes on a GPU, unless it does not count."""
    try:
        return foreign.describe(pid, os.getuid() if beside_own_job else None)
    except OSError:
        # In a container the driver gives the host's process ids, even for our own tasks.
        return None if beside_own_job else f"process {pid}, which cannot be seen from here"


def _instance_of(holder: int) -> str:
    uid = hostlocks.uid_of(holder)
    return f"{'another' if uid == os.getuid() else 'an'} instance of {users.label_of(uid)}"

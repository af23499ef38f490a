"""A restored store lets go of the workers and allocations, which still belong to the original."""

from lwj_broker.storage.store import Store
from lwj_broker.workers.allocations.tables import Tables
from lwj_broker.workers.invitations import Invitations
from lwj_broker.workers.roster import Roster
from lwj_broker.workers.ssh.hosts import renew_tags


def let_workers_go(store: Store, cause: str) -> None:
    """Its sources stay, and will bring workers of their own."""
    roster, tables = Roster(store, first_rank=0), Tables(store)
    for worker in list(roster.workers.values()):
        worker.cause = cause
        roster.remove(worker)
    for allocation in tables.load()[1]:
        tables.drop_allocation(allocation)
    Invitations(store).revoke_all()
    renew_tags(store)

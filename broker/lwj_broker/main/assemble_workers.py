"""The wiring of workers into rank 0, at the first request about them or if the store has had one."""

from collections.abc import Callable, Sequence

from lwj_broker.core.router import Router
from lwj_broker.executors.fences import Fences
from lwj_broker.executors.recovery import Recovery
from lwj_broker.executors.shell import ShellExecutor
from lwj_broker.job.feed import ChangeFeed
from lwj_broker.job.ingest.settings_files import SettingsFiles
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.main.lifecycle import Broker
from lwj_broker.resource.service import ResourceService
from lwj_broker.sched.scheduler import Scheduler
from lwj_broker.storage.store import Store
from lwj_broker.workers.admission import Admission
from lwj_broker.workers.allocations.allocator import Allocator
from lwj_broker.workers.capacity import Capacity
from lwj_broker.workers.invitations import Invitations
from lwj_broker.workers.longest_runs import LongestRuns
from lwj_broker.workers.orders import Orders
from lwj_broker.workers.pool import WorkerPool
from lwj_broker.workers.port import Port
from lwj_broker.workers.recovery import WorkerRecovery
from lwj_broker.workers.requests import WorkerRequests
from lwj_broker.workers.roster import Roster
from lwj_broker.workers.source import Source
from lwj_broker.workers.ssh.hosts import SshHosts


def add_workers(
    broker: Broker,
    store: Store,
    router: Router,
    lifecycle: Lifecycle,
    feed: ChangeFeed,
    scheduler: Scheduler,
    resources: ResourceService,
    shells: ShellExecutor,
    tree_recovery: Recovery,
    fences: Fences,
    forget_rank: Sequence[Callable[[int, str], object]],
) -> WorkerPool:
    config, rounds, log, nursery = broker.config, broker.rounds, broker.log, broker.nursery
    launcher, lifetime = broker.launcher, broker.lifetime

    roster, invitations, port = (
        Roster(store, config.size),
        Invitations(store),
        Port(config, store, nursery, log),
    )
    capacity = Capacity(store, roster, invitations, scheduler, resources, shells)
    recovery = WorkerRecovery(lifecycle, shells, tree_recovery, fences, launcher)
    pool = WorkerPool(
        config,
        roster,
        invitations,
        port,
        capacity,
        recovery,
        scheduler,
        resources,
        broker.overlay,
        launcher,
        rounds,
        log,
    )
    admission = Admission(config, pool, broker.links, lifetime, rounds, nursery, log)
    ssh_hosts = SshHosts(pool, admission, scheduler, store, rounds, nursery)
    allocator = Allocator(pool, scheduler, store, rounds, nursery, log, SettingsFiles(config).load)

    def sources() -> list[Source]:
        return [*allocator.sources.values(), *ssh_hosts.sources]

    capacity.sources, port.accept, recovery.on_cleared = sources, admission.accept, pool.note_strays
    ssh_hosts.taken_names = allocator.taken_names = lambda: {source.name for source in sources()}
    tree_recovery.workers, tree_recovery.departure = roster.workers, roster.departure
    shells.absent, launcher.why_leaving = pool.absent, roster.why_leaving
    shells.start_requests.own_hooks = [
        *shells.start_requests.own_hooks,
        roster.add_root_address,
        shells.tell_of_end,
    ]

    orders = Orders(broker.overlay, rounds.wake)
    launcher.tell_worker, broker.overlay.before_sending = orders.tell, orders.send_to
    rounds.steps = [*rounds.steps, orders.flush]

    # Who hears what.
    router.add(WorkerRequests(pool, recovery, resources.drains, sources), ssh_hosts, allocator)
    broker.overlay.add(pool)
    launcher.add(pool, recovery)
    feed.observers = [*feed.observers, pool.hear, LongestRuns(store, scheduler).hear]
    pool.hang_up, pool.on_absence = broker.links.hang_up, forget_rank
    pool.on_change = [ssh_hosts.hear, allocator.hear]
    broker.membership.on_loss = [*broker.membership.on_loss, capacity.forget_rank]

    # The instance's start and end.
    def let_workers_go() -> None:
        """They keep their jobs if a later broker is expected, as when the login node is shut down."""
        if config.resumable and not lifetime.was_told_to_stop:
            pool.let_go()

    async def leave_allocations() -> None:
        if lifetime.was_told_to_stop or not config.resumable:
            await allocator.shut_down()

    # The others end with their allocations.
    lifetime.out_of_reach = lambda: [
        worker.name for worker in pool.out_of_reach_with_jobs() if worker.source not in allocator.sources
    ]
    lifetime.busy_while = [
        *lifetime.busy_while,
        lambda: roster.workers or invitations or ssh_hosts.sources,
        allocator.has_allocations,
    ]
    lifetime.unsettled_while = [*lifetime.unsettled_while, allocator.expects_workers]
    lifetime.on_stop = [let_workers_go, ssh_hosts.stop_connecting, allocator.stop_asking, *lifetime.on_stop]
    broker.before_leaving = [*broker.before_leaving, leave_allocations]
    capacity.reconsider()  # Before any job is submitted or placed.
    on_recovered: list[Callable[[], object]] = [
        pool.resume,
        admission.opened.set,
        ssh_hosts.resume,
        allocator.resume,
    ]
    if shells.awaits_shells:
        tree_recovery.on_recovered = on_recovered
    else:
        for action in on_recovered:
            action()
    return pool

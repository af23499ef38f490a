"""The file that wires a broker. No part registers itself, so every list and its order is written here.

Only an instance that has workers goes on to `assemble_workers`.
"""

from functools import cache, partial
from typing import TYPE_CHECKING

import trio

from lwj.errors import LwjError
from lwj.host.allocation import allocation_end
from lwj.resource.inventory import Inventory
from lwj_broker.admin import log_book, nesting
from lwj_broker.admin.attributes import Attributes
from lwj_broker.admin.barrier import Barriers
from lwj_broker.admin.callers import Callers
from lwj_broker.admin.execute import Commands
from lwj_broker.admin.maintenance import Maintenance
from lwj_broker.admin.summary import Summary
from lwj_broker.admin.worker_use import WorkerUse
from lwj_broker.clients.server import ClientServer
from lwj_broker.core.config import Config
from lwj_broker.core.lifetime import Lifetime
from lwj_broker.core.log import Log
from lwj_broker.core.rounds import Rounds
from lwj_broker.core.router import Router
from lwj_broker.cron.loader import CronLoader
from lwj_broker.executors.external import requests as engine_requests
from lwj_broker.executors.external.executor import ExternalExecutor
from lwj_broker.executors.fences import Fences
from lwj_broker.executors.notifying import Notifying
from lwj_broker.executors.recovery import Recovery
from lwj_broker.executors.reports import Reports
from lwj_broker.executors.shell import ShellExecutor
from lwj_broker.executors.start_requests import StartRequestWriter
from lwj_broker.executors.step_resolver import StepResolver
from lwj_broker.executors.steps import Steps
from lwj_broker.executors.task_environ import TaskEnviron
from lwj_broker.executors.unrunnable import Unrunnable
from lwj_broker.job.control.stopping import Stopping
from lwj_broker.job.control.updates import Updates
from lwj_broker.job.feed import ChangeFeed
from lwj_broker.job.gates.conditions import Conditions
from lwj_broker.job.gates.delays import Delays
from lwj_broker.job.gates.dependencies import Dependencies
from lwj_broker.job.gates.holds import Holds
from lwj_broker.job.gates.restrictions import Restrictions
from lwj_broker.job.ingest import checkpoints
from lwj_broker.job.ingest.advice import Advice
from lwj_broker.job.ingest.checks import Checks, check_folder
from lwj_broker.job.ingest.evaluators import Evaluators
from lwj_broker.job.ingest.ingest import Ingest
from lwj_broker.job.ingest.rerun import Reruns
from lwj_broker.job.ingest.settings_files import SettingsFiles
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.queries.attempts import Attempts
from lwj_broker.job.queries.changes import ChangeLog
from lwj_broker.job.queries.counts import Counts
from lwj_broker.job.queries.folded import FoldedListings
from lwj_broker.job.queries.history import Histories
from lwj_broker.job.queries.listings import Listings
from lwj_broker.job.queries.search import Search
from lwj_broker.job.queries.unreported import Unreported
from lwj_broker.job.queries.waits import Waits
from lwj_broker.job.queue import JobQueue
from lwj_broker.job.retries import RetryPolicy
from lwj_broker.job.table import JobTable
from lwj_broker.kvs.service import Kvs
from lwj_broker.launch.launcher import Launcher
from lwj_broker.launch.restart import Restart
from lwj_broker.launch.shell_link import ShellLink
from lwj_broker.launch.shell_process import ShellProcess
from lwj_broker.main.lifecycle import Broker
from lwj_broker.overlay.events import Events
from lwj_broker.overlay.links import Links
from lwj_broker.overlay.membership import Membership
from lwj_broker.overlay.relay import RequestRelay
from lwj_broker.overlay.routing import Overlay
from lwj_broker.overlay.wiring import Wiring
from lwj_broker.resource.box.memory import HostMemory
from lwj_broker.resource.drains import Drains
from lwj_broker.resource.failures import GpuFailures
from lwj_broker.resource.gpu_cap import GpuCap
from lwj_broker.resource.loads import Loads
from lwj_broker.resource.service import ResourceService
from lwj_broker.resource.sharing import Sharing
from lwj_broker.resource.submitters import SubmittersGpus
from lwj_broker.sched.scheduler import Scheduler
from lwj_broker.stdio.attached import Attached
from lwj_broker.stdio.checks import check_streams
from lwj_broker.stdio.feeding import Feeding
from lwj_broker.stdio.following import Following
from lwj_broker.stdio.relay import OutputRelay
from lwj_broker.stdio.spools import Spools
from lwj_broker.storage.store import Store
from lwj_broker.sweeps.max_fails import MaxFails
from lwj_broker.sweeps.notifications import Notifications
from lwj_broker.sweeps.provenance import Checkouts, CodeChanges
from lwj_broker.sweeps.results import Results
from lwj_broker.sweeps.snapshots import Snapshots
from lwj_broker.usage.ledger import Ledger
from lwj_broker.usage.reports import UsageReports
from lwj_broker.wreck import plugins
from lwj_broker.wreck.changes import RecordWatches, StateEvents
from lwj_broker.wreck.defaults import Defaults
from lwj_broker.wreck.record_edits import JobEdits
from lwj_broker.wreck.records import JobKeys
from lwj_broker.wreck.requests import WreckRequests

if TYPE_CHECKING:
    from lwj_broker.workers.pool import WorkerPool

_READING_TOPICS = (
    *("job.info", "job.list", "job.overview", "job.latest", "job.last", "job.counts", "job.history"),
    *("job.results", "stdio.follow", "stdio.read", "stdio.seen"),
    *("kvs.lookup", "resource.list", "usage.report", "attr.get", "attr.list", "instance.stop"),
)


def assemble(
    config: Config,
    wiring: Wiring,
    shell_process: ShellProcess,
    store: Store | None,
    nursery: trio.Nursery,
    kind: type[Broker] = Broker,
) -> Broker:
    """Every rank has these parts. Rank 0 has the `store` too, and the other ranks relay requests to it."""
    overlay = Overlay(wiring.topology)
    log = Log(config.rank, partial(overlay.send, [0], log_book.CHANNEL))
    rounds = Rounds(store, log.bug)
    router = Router(store, log.bug)
    lifetime = Lifetime(config, rounds)
    membership = Membership(overlay)
    relay = RequestRelay(overlay, membership, router)
    events = Events(overlay, relay)
    attributes = Attributes(config, wiring, {plugins.PLUGIN_PATTERN: plugins.NO_PLUGINS})
    shell = ShellLink(config, rounds, log, shell_process)
    launcher = Launcher(overlay, shell.tell, rounds.call_later)
    links = Links(wiring, overlay, rounds, log)
    server = ClientServer(config, rounds, relay.route)
    broker = kind(
        config, wiring, nursery, log, rounds, lifetime, overlay, links, membership, shell, launcher, server
    )

    def monitor_real_gpus(inventory: Inventory) -> None:
        if inventory.has_real_gpus:
            from lwj_broker.resource.monitor import GpuMonitor

            overlay.add(GpuMonitor(config, inventory, overlay, rounds, log.error))

    router.add(log, events, attributes, Commands(config.uri, nursery))
    overlay.add(broker, membership, relay, events, launcher)
    launcher.on_shell_answered = shell.resume
    rounds.steps = [shell.flush]
    membership.on_loss = [relay.forget_rank, events.forget_rank]
    lifetime.on_stop = [broker.stop_joining]
    broker.on_discovery = [monitor_real_gpus]
    broker.on_ready = [partial(nesting.tell_parent, config, attributes.values, log)]
    if store:
        _add_root_services(broker, store, router, relay, events, attributes)
    return broker


def _add_root_services(
    broker: Broker, store: Store, router: Router, relay: RequestRelay, events: Events, attributes: Attributes
) -> None:
    config, rounds, log, launcher = broker.config, broker.rounds, broker.log, broker.launcher
    settings, membership, lifetime = config.settings, broker.membership, broker.lifetime

    # Jobs. A shell that is cut off keeps its tasks through the silence, and takes the grace to kill them.
    table, queue, feed = JobTable(store), JobQueue(rounds), ChangeFeed(rounds)
    lost_rank_delay = settings["instance.silence"] + settings["jobs.kill-grace"] + 1
    retries = RetryPolicy(queue, lost_rank_delay, is_resumable=config.resumable)
    lifecycle = Lifecycle(table, queue, feed, retries, rounds)
    stopping = Stopping(lifecycle, rounds)
    unreported = Unreported(is_wanted=bool(config.starter) or not config.resumable)
    counts, waits, change_log = Counts(store), Waits(table, store, rounds, unreported), ChangeLog()

    # Resources.
    scheduler = Scheduler()
    scheduler.max_gpus, scheduler.deadline = settings["gpus.max"], allocation_end()
    drains = Drains(store, scheduler)
    loads, memory = Loads(scheduler, settings["gpus.preempt-after"]), HostMemory(config, scheduler, rounds)
    sharing = Sharing(scheduler, drains, loads, launcher, broker.overlay, rounds)
    scheduler.claim, scheduler.unclaim, scheduler.admit_memory = sharing.claim, sharing.unclaim, memory.admit
    resources = ResourceService(scheduler, drains, sharing, memory, membership, rounds)
    resources.active_jobs = table.active
    ledger = Ledger(store, table)
    submitters_gpus = SubmittersGpus(config, scheduler, table)
    submitters_gpus.on_found = [*broker.on_discovery, broker.shell.take_gpus, resources.take_gpus]

    # The way out of the queue: through each gate, to an executor.
    dependencies, conditions, delays = Dependencies(lifecycle), Conditions(lifecycle), Delays(queue, rounds)
    holds, restrictions = (
        Holds(lifecycle, rounds),
        Restrictions(table, broker.make_way, is_default=config.is_default),
    )
    steps, start_requests = Steps(lifecycle, scheduler, launcher), StartRequestWriter()
    shells = ShellExecutor(lifecycle, scheduler, launcher, start_requests, steps, rounds, sched=config.sched)
    engines = ExternalExecutor(lifecycle, launcher, rounds, broker.nursery, log)
    max_fails = MaxFails(lifecycle, counts, rounds, scheduler.change_limit)
    queue.gates = [max_fails, dependencies, conditions, delays, holds, restrictions, steps]
    queue.shells, queue.engines, queue.fits = shells, engines, shells.fits
    shells.place_in_line, loads.preempt = sharing.place_in_line, shells.preempt
    fences = Fences(table, launcher)
    recovery = Recovery(lifecycle, shells, fences, launcher, store)
    unrunnable = Unrunnable(lifecycle, shells, scheduler, rounds, is_resumable=config.resumable)
    unrunnable.give_up_waits = lambda error: waits.give_up(error) if lifetime.is_settled else None

    # The KVS, with the jobs' records in it.
    settings_files = SettingsFiles(config)
    gpu_cap = GpuCap(scheduler, partial(settings_files.load, None, []), rounds)
    checks = Checks(
        settings_files,
        [
            *(gpu_cap.check, queue.check, unrunnable.check, dependencies.check, conditions.check),
            *(check_streams, checkpoints.check),
            partial(check_folder, lambda: store.has_table("workers") and workers().is_in_use),
        ],
    )
    records = JobKeys(table, queue)
    kvs = Kvs(store, rounds, records, partial(JobEdits, lifecycle, records, checks))
    defaults = Defaults(kvs, log.error)
    kvs.on_commit = [defaults.forget, start_requests.forget]
    start_requests.shared_hooks = [defaults.fill_shared]
    start_requests.own_hooks = [
        plugins.plugin_finder(attributes.values, config.started_in),
        defaults.fill_own,
        TaskEnviron(table).fill_own,
        *([shells.tell_of_end] if scheduler.deadline else []),
    ]

    # The way into the queue.
    evaluators = Evaluators(queue, store, log.error)
    resolvers = [
        defaults.fill_request,
        checkpoints.resolve,
        engine_requests.resolve,
        evaluators.resolve,
        StepResolver(table).resolve,
        submitters_gpus.resolve,
    ]
    advice = Advice(scheduler, is_default=config.is_default)
    ingest = Ingest(lifecycle, settings_files, resolvers, checks, advice, restrictions.admit)
    engine_submissions = engine_requests.EngineRequests(table, ingest, engines)
    wreck = WreckRequests(lifecycle, ingest, stopping, sched=config.sched)
    cron = CronLoader(settings, rounds, kvs, table, ingest, stopping, log.error)

    # Sweeps.
    results, snapshots = Results(table, kvs), Snapshots(store, table, rounds, broker.nursery)
    notifications = Notifications(config, store, table, counts, rounds, broker.nursery, log)
    engines.keep_values = results.keep

    # Output and input.
    spools, output_relay = Spools(config.state_dir, lifecycle, kvs), OutputRelay(table, launcher)
    following = Following(spools.folder, lifecycle, ingest, launcher, rounds, unreported)
    feeding = Feeding(table, launcher, rounds, engines.feed)

    callers = Callers(table, stopping, rounds)
    maintenance, book = Maintenance(store, lifecycle, rounds, log), log_book.LogBook()
    summary = Summary(config, lifetime, table, unreported, unrunnable.has_overdue)

    @cache
    def workers() -> "WorkerPool":
        from lwj_broker.main.assemble_workers import add_workers

        forget_rank = [relay.forget_rank, events.forget_rank]
        return add_workers(
            broker,
            store,
            router,
            lifecycle,
            feed,
            scheduler,
            resources,
            shells,
            recovery,
            fences,
            forget_rank,
        )

    def resume_workers() -> None:
        if store.has_table("workers"):
            workers()

    # Who hears what.
    router.add(
        *(ingest, Reruns(lifecycle, ingest), engine_submissions, stopping, holds),
        *(Updates(lifecycle, rounds, ingest.settings, ingest.resources), results, snapshots),
        *(Listings(table, queue, counts, unreported), Histories(table), waits, change_log),
        *(
            following,
            feeding,
            Attached(lifecycle, ingest, stopping, launcher),
            Notifying(lifecycle, launcher),
        ),
        *(Search(table, queue, rounds), FoldedListings(table, queue), Attempts(table), WorkerUse(store)),
        *(kvs, wreck, resources, maintenance, lifetime, book, Barriers(), callers),
        UsageReports(ledger, config.lock_dir, rounds, broker.nursery),
        *(settings_files, gpu_cap, summary, Restart(config, rounds, lifetime, broker.shell)),
    )
    router.on_demand = {"cron": cron.service, "workers": workers}
    router.before_each_request = [feed.publish]
    events.commands = {"wrexec.run.": wreck.run, "wreck.": wreck.kill}
    broker.overlay.add(book, sharing)
    launcher.add(
        Reports(lifecycle, shells, launcher),
        fences,
        recovery,
        sharing,
        engines,
        output_relay,
        following,
        feeding,
    )
    feed.observers = [
        spools.hear,  # First, for it may add to a job's errors.
        unreported.hear,  # Before those that report to clients.
        counts.hear,
        CodeChanges(table).hear,
        Checkouts(table, rounds, broker.nursery).hear,
        snapshots.hear,
        notifications.hear,  # These two read the counts.
        max_fails.hear,
        dependencies.hear,
        conditions.hear,
        GpuFailures(scheduler, rounds).hear,
        loads.hear,
        ledger.hear,
        evaluators.hear,
        cron.hear,
        callers.hear,
        engine_submissions.hear,
        output_relay.hear,
        StateEvents(events, shells).hear,
        RecordWatches(kvs).hear,
        following.hear,
        feeding.hear,
        waits.hear,
        change_log.hear,
    ]

    # A round, up to its commit.
    rounds.steps = [
        maintenance.pause_while_full,
        feed.publish,
        shells.dispatch,
        engines.dispatch,
        sharing.after_dispatch,
        memory.after_dispatch,
        feed.publish,
        cron.save,
        table.flush,
        lifetime.answer_if_settled,
        *rounds.steps,
    ]

    # Ranks come and go.
    membership.on_join = [resources.join, broker.count_in]
    membership.on_departure = [recovery.stop_awaiting]
    membership.on_loss = [
        *membership.on_loss,
        lambda _rank, reason: log.error(reason),
        recovery.stop_awaiting,
        resources.lose,
        unrunnable.lose_rank,
    ]

    # The instance's start and end.
    broker.former_shells = recovery.former_shells
    broker.shell.retired.active_attempts = table.active_attempts
    broker.on_quorum = [
        resources.settle_placeholders,
        submitters_gpus.resume,
        cron.resume,
        lifecycle.resume,
        engines.resume,
        notifications.resume,
        callers.resume,
        lambda: recovery.await_shells([node.inventory for node in scheduler.nodes.values()]),
        resume_workers,
        unrunnable.watch_deadline,
        gpu_cap.reload,
    ]
    lifetime.open_jobs = lambda: table.open_count
    lifetime.busy_while = [
        lifetime.open_jobs,
        cron.has_jobs,
        lambda: store.failure or notifications.under_way,
    ]
    lifetime.unsettled_while = [
        lambda: table.active or shells.awaits_shells or scheduler.expects_start or delays.delayed,
        lambda: store.shortage and table.open_count,
        engines.has_jobs,
        sharing.is_unsettled,
    ]
    lifetime.on_stop = [*lifetime.on_stop, summary.take_stock, queue.halt, shells.shut_down]

    async def leave_engines() -> None:
        """Jobs on engines run on if a later broker is expected to take them up."""
        if lifetime.was_told_to_stop or not config.resumable:
            await engines.shut_down()

    broker.before_leaving = [leave_engines, notifications.finish]

    if config.is_read_only:
        # It has a copy of a stopped instance's store, whose jobs and processes it must leave alone.
        queue.pause = LwjError("the instance is stopped; lwj start --state-dir resumes it")
        router.only = _READING_TOPICS
        rounds.steps = [table.flush, broker.shell.flush]
        membership.on_join, broker.on_quorum = [broker.count_in], [lifecycle.resume]
        broker.former_shells = broker.before_leaving = lifetime.on_stop = ()

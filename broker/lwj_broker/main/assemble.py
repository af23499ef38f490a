"""The services of an instance, put together. Most live on rank 0, and other ranks relay requests to them."""

from lwj.host.allocation import allocation_end
from lwj_broker.admin.barrier import Barriers
from lwj_broker.admin.maintenance import Maintenance
from lwj_broker.core.log import LogBook
from lwj_broker.cron import add_cron_jobs
from lwj_broker.engines.gate import EngineGate
from lwj_broker.job.gates.dependencies import Dependencies
from lwj_broker.job.gates.holds import Holds
from lwj_broker.job.gates.retries import Retries
from lwj_broker.job.module import Jobs
from lwj_broker.job.requests.wreck import WreckRequests
from lwj_broker.job.running.overtime import Overtime
from lwj_broker.job.running.plugins import plugin_finder
from lwj_broker.job.running.stranded import fail_stranded
from lwj_broker.job.submission.defaults import Defaults
from lwj_broker.job.submission.evaluators import Evaluators
from lwj_broker.job.submission.rerun import Reruns
from lwj_broker.kvs.service import Kvs
from lwj_broker.main.lifecycle import Broker
from lwj_broker.resource.service import ResourceService
from lwj_broker.stdio.service import StdioService
from lwj_broker.storage.store import Store


def add_root_services(broker: Broker, store: Store) -> None:
    router, lifetime = broker.router, broker.lifetime
    router.add(lifetime, LogBook(broker.overlay), Barriers())
    broker.membership.on_loss(lambda _rank, reason: broker.log.error(reason))

    jobs = Jobs(broker.config, store, broker.rounds, broker.events, broker.launcher)
    router.add(*jobs.services)
    broker.former_shells = jobs.recovery.former_shells
    broker.on_quorum.append(lambda: jobs.recovery.resume(broker.membership.inventories))
    broker.membership.on_loss(lambda rank, _reason: jobs.recovery.stop_awaiting(rank))
    broker.membership.on_departure = jobs.recovery.stop_awaiting
    lifetime.active_jobs = lambda: jobs.manager.open_count
    lifetime.unsettled_while(lambda: jobs.table.dispatched or jobs.dispatcher.awaits_shells)
    lifetime.on_stop(jobs.dispatcher.halt)
    EngineGate(broker, jobs)
    _mind_the_allocation(broker, jobs)
    jobs.dispatcher.start_requests.own_hooks.append(
        plugin_finder(broker.attributes.values, broker.config.started_in)
    )

    _add_workflows(broker, store, jobs)

    kvs = Kvs(store, broker.rounds, jobs)
    router.add(kvs)
    add_cron_jobs(broker, kvs, jobs)
    router.add(WreckRequests(jobs, broker.events, sched=broker.config.sched))
    Defaults(jobs, kvs, broker.log.error)
    StdioService(broker.config.state_dir, router, broker.rounds, broker.launcher, jobs, kvs.commit_if_room)

    router.add(ResourceService(broker, store, jobs), Maintenance(broker, store, jobs))
    if not broker.config.resumable:  # Else the next start may have the ranks again.
        broker.membership.on_loss(lambda rank, _reason: fail_stranded(jobs, broker.rounds, rank))


def _mind_the_allocation(broker: Broker, jobs: Jobs) -> None:
    deadline = jobs.scheduler.deadline = allocation_end()
    if deadline and not broker.config.resumable:
        overtime = Overtime(jobs, broker.rounds, deadline)
        broker.lifetime.too_late = lambda: overtime.failed + jobs.manager.open_count


def _add_workflows(broker: Broker, store: Store, jobs: Jobs) -> None:
    """What decides when a job reaches the scheduler, and whether it comes back."""
    manager, dispatcher, scheduler, rounds = jobs.manager, jobs.dispatcher, jobs.scheduler, broker.rounds
    retries = Retries(manager, dispatcher, scheduler, rounds, broker.config.settings)
    jobs.progress.retry = retries.retry
    broker.router.add(
        Holds(manager, dispatcher, rounds),
        jobs.updates,
        Reruns(jobs.manager, jobs.ingest),
    )
    jobs.ingest.checks.append(Dependencies(manager).check)
    jobs.ingest.resolvers.append(Evaluators(manager, dispatcher, store, broker.log.error).resolve)
    broker.lifetime.unsettled_while(lambda: retries.delayed or scheduler.expects_start)

"""Cron and dependent jobs: definitions in the KVS, each run of which is an ordinary job."""

from lwj_broker.job.module import Jobs
from lwj_broker.kvs.service import Kvs
from lwj_broker.main.lifecycle import Broker

KVS_KEY = "cron"


def add_cron_jobs(broker: Broker, kvs: Kvs, jobs: Jobs) -> None:
    """An instance that has no cron jobs does not even import their service."""

    def make_service() -> object:
        from lwj_broker.cron.service import CronJobs

        service = CronJobs(broker.config.settings, broker.rounds, kvs, jobs, broker.log.error)
        broker.lifetime.busy_while(lambda: service.scheduler.cron_job)
        return service

    if kvs.find(KVS_KEY):
        # Not before there are nodes to run on, yet before the jobs of an earlier broker can end.
        broker.on_quorum.insert(0, lambda: broker.router.add(make_service()))
    else:
        broker.router.add_on_demand("cron", make_service)

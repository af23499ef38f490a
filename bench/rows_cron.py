"""Cron jobs and the server cost nothing while they are not in use."""

import time

from measure import Samples, instance, row
from usage import broker_pid, cpu_milliseconds

from lwj.client import connect

WATCHED_SECONDS = 3


@row("10,000 cron jobs, none due: broker's CPU", "no cron jobs", at_most=2)
def idle_cron_jobs(effort):
    with instance():
        without = broker_pid()
        with instance():
            _define(effort.of(10_000))
            brokers = broker_pid(), without
            before = [cpu_milliseconds(broker) for broker in brokers]
            time.sleep(WATCHED_SECONDS)
            used = [cpu_milliseconds(broker) - then for broker, then in zip(brokers, before, strict=True)]
    return tuple(Samples([each], f"ms in {WATCHED_SECONDS} s") for each in used)


def _define(count):
    with connect() as client:
        for number in range(count):
            schedule = f"R/{2200 + number % 100}-01-01T00:00:00Z/P1D"
            definition = {"name": f"job{number}", "schedule": schedule, "fields": {"cmdline": ["true"]}}
            client.call("cron.define", {"definition": definition})

"""Find out what this rank owns."""

import math
import os

from lwj.gpus import drivers
from lwj.host import cgroups
from lwj.resource.inventory import Inventory
from lwj_broker.core.config import Config
from lwj_broker.resource.gpu_discovery import find_gpus, part_of
from lwj_broker.resource.outer_allocation import OuterAllocation, of_batch_allocation, of_parent_job


def discover(config: Config) -> Inventory:
    """Raises `LwjError` for a bad discovery script, or for `--gpus` above what was granted."""
    host = os.uname().nodename
    # The default instance outlives the job in which it happened to start.
    parent = None if config.is_default else of_parent_job(os.environ)
    batch = of_batch_allocation(os.environ, host, drivers.vendor())
    cpus = sorted(os.sched_getaffinity(0))
    cores, mem = _cores_and_memory(len(cpus), parent, batch)
    index, ranks = config.local_rank, config.local_size
    own_cpus = part_of(cpus, index, ranks) or [cpus[index % len(cpus)]]
    found = find_gpus(config, os.environ, parent or (batch if batch and batch.covers_gpus else None))
    return Inventory(
        rank=config.rank,
        host=host,
        cores=config.cores or max(1, len(part_of(range(cores), index, ranks))),
        mem=config.mem or mem // ranks,
        cpus=tuple(cpus if (config.cores or 0) > len(own_cpus) else own_cpus),
        gpus=tuple(found.gpus),
        vendor=found.vendor,
        gpu_source=found.source,
        placeholders=found.placeholders,
    )


def _cores_and_memory(
    allowed_cpus: int, parent: OuterAllocation | None, batch: OuterAllocation | None
) -> tuple[int, int]:
    """A grant stands in for the machine's size, which its granter may have declared to be larger."""
    cores, mem = allowed_cpus, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if batch:
        is_bound = allowed_cpus < (os.cpu_count() or 1)
        cores = _least(batch.cores or cores, allowed_cpus if is_bound else None)
        mem = batch.mem or mem
    cores, mem = _least(cores, cgroups.cpu_limit()), _least(mem, cgroups.memory_limit())
    return (parent.cores or cores, parent.mem or mem) if parent else (cores, mem)


def _least(amount: int, limit: float | None) -> int:
    return amount if limit is None else min(amount, math.ceil(limit))

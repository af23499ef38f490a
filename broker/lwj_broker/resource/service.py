"""The resource service on rank 0: it feeds the scheduler, lists ranks and GPUs, and drains them."""

import os
import re
import signal
from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING

from lwj.errors import LwjError, quoted
from lwj.idset import IdSet
from lwj.messages.launch import Ended
from lwj.resource.inventory import Inventory
from lwj_broker.core.router import Effect, Request, handles
from lwj_broker.job.job import Job
from lwj_broker.job.module import Jobs
from lwj_broker.main.lifecycle import Broker
from lwj_broker.resource import listing
from lwj_broker.resource.drains import Drains
from lwj_broker.resource.health import GpuId, Health, Run
from lwj_broker.storage.store import Store

if TYPE_CHECKING:
    from lwj_broker.resource.sharing import Sharing

_NUMBER = re.compile(r"\d[\d.]*(?:e-?\d+)?")
PROBE_TIMEOUT = 5
CRASHES = (signal.SIGABRT, signal.SIGBUS, signal.SIGSEGV)


class ResourceService:
    def __init__(self, broker: Broker, store: Store, jobs: Jobs) -> None:
        self._broker = broker
        self._jobs = jobs
        self._scheduler = jobs.scheduler
        self._scheduler.max_gpus = broker.config.settings["gpus.max"]
        self._drains = Drains(store, self._scheduler)
        self._health = Health(self._jobs_on)
        self._sharing: Sharing | None = None
        broker.membership.on_join(self._join)
        broker.membership.on_loss(self._lose)
        jobs.progress.on_result.append(self._judge_gpus)

    @handles("resource.list")
    def list_ranks(self, request: Request) -> None:
        """Reply once the real GPUs have been looked at, or with what is known if a driver hangs."""
        watches = self._sharing.watches if self._sharing else {}
        unanswered = set(watches)

        def reply() -> None:
            used = {rank: watch.used_memory for rank, watch in watches.items()}
            request.reply(
                listing.describe(self._scheduler.nodes, used, self._drains, self._broker.membership)
            )

        def answered(rank: int) -> None:
            unanswered.discard(rank)
            if not unanswered:
                reply()

        if self._sharing and unanswered:
            request.hold(self._broker.rounds.call_later(PROBE_TIMEOUT, reply).cancel)
            for rank in unanswered:
                self._sharing.refresh(rank, partial(answered, rank))
        else:
            reply()

    @handles("resource.drain", Effect.CHANGES)
    def drain(self, request: Request, ranks: str | None, gpu: str | None, reason: str) -> None:
        for rank, device in self._targets(ranks, gpu):
            self._drains.add(rank, device, reason)
            if device is not None:
                self._health.clear((rank, device))

    @handles("resource.undrain", Effect.CHANGES)
    def undrain(self, request: Request, ranks: str | None, gpu: str | None) -> None:
        drained = [target for target in self._targets(ranks, gpu) if self._drains.reason(*target)]
        if not drained:
            what = f"rank {ranks}" if gpu is None else f"GPU {quoted(gpu)}"
            raise LwjError(f"{what} is not drained; lwj resources shows what is")
        for rank, device in drained:
            self._drains.remove(rank, device)
            if device is not None:
                self._health.clear((rank, device))

    def _targets(self, ranks: str | None, gpu: str | None) -> list[tuple[int, int | None]]:
        nodes = self._scheduler.nodes
        if ranks is None and (gpu is None or len(nodes) > 1):
            remedy = "give ranks, or --gpu NAME" if gpu is None else f"say whose GPU, of ranks {IdSet(nodes)}"
            raise LwjError(f"no rank given; {remedy}")
        try:
            chosen = IdSet(nodes) if ranks is None else IdSet.parse(ranks)
        except ValueError:
            chosen = IdSet()
        if not chosen.ranges or any(rank not in nodes for rank in chosen):
            raise LwjError(f"there is no rank {quoted(ranks)}; choose from {IdSet(nodes)}")
        return [(rank, None if gpu is None else _gpu_named(gpu, nodes[rank].inventory)) for rank in chosen]

    def _join(self, inventory: Inventory) -> None:
        self._scheduler.add_node(inventory)
        self._drains.restore(inventory)
        if inventory.has_real_gpus:
            if self._sharing is None:
                from lwj_broker.resource.sharing import Sharing

                self._sharing = Sharing(self._broker, self._jobs, self._drains)
            self._sharing.add(inventory)

    def _lose(self, rank: int, reason: str) -> None:
        if self._sharing:
            self._sharing.remove(rank)
        if rank in self._scheduler.nodes:
            self._scheduler.remove_node(rank)

    def _judge_gpus(self, job: Job, result: Ended) -> None:
        if not job.allocation[0].gpus or not _tells_of_its_gpu(job, result):
            return
        gpus = frozenset(
            (node_allocation.rank, gpu)
            for node_allocation in job.allocation
            for gpus in node_allocation.gpus
            for gpu in gpus
        )
        if not all(map(self._exists, gpus)):
            return
        started = job.get("starting-time", result.completing_time)
        array, place = job.get("array"), job.get("array-index", job.id)
        run = Run(job.id, *_command_of(job), array, place, gpus, started, result.completing_time)
        suspects_before = set(self._health.suspects)
        if any(result.statuses):
            self._health.failed(run)
        else:
            self._health.succeeded(run)
        for gpu in suspects_before.symmetric_difference(self._health.suspects):
            self._follow_result(gpu)

    def _exists(self, gpu: GpuId) -> bool:
        """A placeholder does not, nor a lost rank's GPU, and a script's R_lite may name any."""
        node = self._scheduler.nodes.get(gpu[0])
        return node is not None and gpu[1] < len(node.inventory.gpus)

    def _jobs_on(self, gpu: GpuId) -> list[int]:
        return self._scheduler.nodes[gpu[0]].jobs_on(gpu[1]) if self._exists(gpu) else []

    def _follow_result(self, gpu: GpuId) -> None:
        evidence = self._health.suspects.get(gpu)
        if not self._exists(gpu) or (evidence and self._drains.reason(*gpu)):
            self._health.clear(gpu)
        elif evidence:
            ids = {run.job for run in evidence}
            jobs = f"job {max(ids)} and {len(ids) - 1} before it"
            self._drains.add(*gpu, f"{jobs} failed fast on it, but their command works on other GPUs")
        else:
            self._drains.remove(*gpu)


def _gpu_named(name: str, inventory: Inventory) -> int:
    matches = [index for index, gpu in enumerate(inventory.gpus) if gpu.answers_to(name)]
    if len(matches) != 1:
        names = ", ".join(gpu.name for gpu in inventory.gpus)
        remedy = f"choose from {names}" if names else inventory.gpu_source
        raise LwjError(f"rank {inventory.rank} has no GPU {quoted(name)}; {remedy}")
    return matches[0]


def _tells_of_its_gpu(job: Job, result: Ended) -> bool:
    """Not if it never ran, or was ended by its user or by a limit."""
    was_stopped = "stopping" in job.own or result.reason or any(map(_is_stop, result.statuses))
    return bool(result.statuses) and not (result.failed or was_stopped)


def _is_stop(status: int) -> bool:
    return os.WIFSIGNALED(status) and os.WTERMSIG(status) not in CRASHES


def _command_of(job: Job) -> tuple[Hashable, Hashable]:
    """What a job has in common with the others of its sweep, and what tells it from them."""
    if "array" in job.spec.fields:  # The lines of `--each` are one command too. The spec has the first.
        return hash((job.get("cwd"), *job.spec.fields.get("cmdline", ()))), job.get("array-index")
    line = "\0".join(job.get("cmdline", ()))  # Those of a sweep that a loop submits differ in numbers.
    return hash((job.get("cwd"), _NUMBER.sub("0", line))), hash(line)

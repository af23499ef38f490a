"""What a job wants, in whole numbers: thousandths of a core or a GPU, bytes and seconds."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from lwj.job import warning
from lwj.resource.inventory import Gpu
from lwj.units import MILLI, to_thousandths

Family = tuple[bool, ...]
GpuId = tuple[int, int]  # A rank, and an index into its inventory.

_MUCH_MEMORY = 1 << 30
_END_OF_MASK = "-1"
ANY_MODEL = "*"  # Of the GPUs of a worker that has yet to be seen.


class GpuRequest(NamedTuple):
    """What one task wants of GPUs, and which ones will do."""

    thousandths: int
    """0 if only `memory` was given."""
    memory: int = 0
    model: str | None = None
    mask: tuple[str, ...] | None = None
    avoided: frozenset[GpuId] = frozenset()
    """Where it has failed before. It takes one of these only if it could never run elsewhere."""

    @property
    def shared(self) -> bool:
        return self.thousandths < MILLI

    @property
    def per_task(self) -> int:
        """How many GPUs a task touches."""
        return self.thousandths // MILLI or 1

    def visible(self, gpu: Gpu) -> bool:
        return self.mask is None or any(map(gpu.answers_to, self.mask))

    def of_model(self, gpu: Gpu) -> bool:
        """Whole words count, in any case: `a100` is in `NVIDIA A100-SXM4-80GB`, and `A10` is not."""
        if self.model is None or gpu.model == ANY_MODEL:
            return True
        return bool(re.search(rf"(?<![^\W_]){re.escape(self.model)}(?![^\W_])", gpu.model or "", re.I))

    def big_enough(self, gpu: Gpu) -> bool:
        return self.memory <= (gpu.memory or 0)

    def suits(self, gpu: Gpu) -> bool:
        return self.big_enough(gpu) and self.visible(gpu) and self.of_model(gpu)

    def units(self, gpu: Gpu) -> int:
        """How much of a GPU a task allocates, out of `gpu_size`."""
        return max(min(self.thousandths, MILLI) * (gpu.memory or 1), self.memory * MILLI)


def gpu_size(gpu: Gpu) -> int:
    """A GPU is counted in thousandths of a byte, in which both a share and a size are exact."""
    return MILLI * (gpu.memory or 1)


class ResourceRequest(NamedTuple):
    """`cores`, `mem` and `gpus` are for each task. A 0 means that the job does not say."""

    ntasks: int = 1
    nnodes: int = 0
    tasks_per_node: int = 0
    cores: int = MILLI
    cores_stated: bool = False
    mem: int = 0
    gpus: GpuRequest | None = None
    walltime: float = 0
    longest_run: float = 0
    """Of the jobs of its array so far, and at least the time by which it wants to be warned of an end."""
    preemptible: bool = False

    @classmethod
    def of(cls, job: Mapping[str, Any]) -> "ResourceRequest":
        cores, mem = job.get("opts.cores-per-task"), job.get("opts.mem")
        return cls(
            ntasks=job.get("ntasks", 1),
            nnodes=job.get("opts.nnodes") or 0,
            tasks_per_node=job.get("opts.tasks-per-node") or 0,
            cores=to_thousandths(cores or 1),
            cores_stated=bool(cores),
            mem=mem if isinstance(mem, int) else 0,
            gpus=_gpus_of(job),
            walltime=job.get("walltime") or 0,
            longest_run=warning.parse(job["signal"])[1] if "signal" in job else 0,
            preemptible=job.get("preemptible", False),
        )

    @property
    def time_needed(self) -> float:
        """On a node that will end."""
        return self.walltime or self.longest_run

    def avoiding(self, gpus: Iterable[Sequence[int]]) -> "ResourceRequest":
        avoided = frozenset((rank, index) for rank, index in gpus)
        return self._replace(gpus=self.gpus and self.gpus._replace(avoided=avoided))

    def unmasked(self) -> "ResourceRequest":
        return self._replace(gpus=self.gpus and self.gpus._replace(mask=None))

    @property
    def family(self) -> Family:
        """Requests of one family tend to wait for the same thing."""
        return (
            self.gpus is not None,
            self.gpus is not None and self.gpus.shared,
            self.ntasks * self.cores > MILLI,
            self.ntasks * self.mem >= _MUCH_MEMORY,
            self.walltime > 0,
        )


def _gpus_of(job: Mapping[str, Any]) -> GpuRequest | None:
    thousandths, memory = to_thousandths(job.get("opts.gpus-per-task") or 0), job.get("opts.gpu-mem") or 0
    if not thousandths and not memory:
        return None
    mask = job.get("gpu-mask")
    if mask is not None:
        mask = tuple(takewhile(_END_OF_MASK.__ne__, mask))
    return GpuRequest(thousandths, memory, job.get("opts.gpu-model"), mask)

"""What a parent job or a batch allocation has granted to this process."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from lwj.errors import LwjError
from lwj.gpus import drivers
from lwj.gpus.masks import mask_vendor, visible_gpus
from lwj.host.allocation import in_slurm_step
from lwj.places import allocation
from lwj.resource.inventory import Gpu
from lwj.resource.share import SHARE_VARIABLE, Share
from lwj.units import MILLI, SIZE_UNITS


@dataclass(frozen=True)
class OuterAllocation:
    granter: str
    cores: int | None
    mem: int | None
    gpus: tuple[Gpu, ...]
    vendor: str
    covers_gpus: bool = True  # If not, the granter has not said which GPUs may be used.


def of_parent_job(environ: Mapping[str, str]) -> OuterAllocation | None:
    if not environ.get(SHARE_VARIABLE):
        return None
    share = Share.decode(environ[SHARE_VARIABLE])
    cores = max(1, share.millicores // MILLI)
    return OuterAllocation("the parent job", cores, share.memory, share.gpus, share.vendor)


def of_batch_allocation(environ: Mapping[str, str], host: str, vendor: str | None) -> OuterAllocation | None:
    name = allocation()
    if name is None:
        return None
    cores = _number(environ, "SLURM_CPUS_ON_NODE") or _lsf_slots(environ, host) or _number(environ, "NCPUS")
    per_core = _number(environ, "SLURM_MEM_PER_CPU")
    megabytes = _number(environ, "SLURM_MEM_PER_NODE") or (per_core and cores and per_core * cores)
    vendor = vendor or mask_vendor(environ)
    mask = visible_gpus(environ, vendor)
    gpus = tuple(map(Gpu, _slurm_gpus(environ) if mask is None else mask))
    mem = megabytes * SIZE_UNITS["M"] if megabytes else None
    on_node = _number(environ, "SLURM_GPUS_ON_NODE") or 0
    if 0 < len(gpus) < on_node and (_number(environ, "SLURM_STEP_NUM_TASKS") or 1) > 1:
        # Each task has a mask of its own, but the other figures are the whole node's.
        cores = cores and max(1, cores * len(gpus) // on_node)
        mem = mem and mem * len(gpus) // on_node
    # Slurm and LSF tell of every GPU that they grant. PBS does so only where a site's hook sets the mask.
    covers_gpus = mask is not None or not name.startswith("pbs-")
    return OuterAllocation(f"the allocation {name}", cores, mem, gpus, vendor, covers_gpus)


def _slurm_gpus(environ: Mapping[str, str]) -> list[str]:
    """What Slurm has granted without setting a mask, as under `no_gpu_env` in gres.conf."""
    # A step inherits the job's list, which is that of the first node.
    listed = environ.get("SLURM_STEP_GPUS" if in_slurm_step() else "SLURM_JOB_GPUS")
    numbers = listed.split(",") if listed else []
    if numbers and drivers.vendor():
        with suppress(LwjError):
            # Slurm counts over the whole node. Where a cgroup hides the other GPUs, the driver does not.
            if len(reachable := drivers.start().gpus) <= len(numbers):
                return [gpu.name for gpu in reachable]
    return numbers


def _lsf_slots(environ: Mapping[str, str], host: str) -> int | None:
    words = environ.get("LSB_MCPU_HOSTS", "").split()
    slots = {name.partition(".")[0]: count for name, count in zip(words[::2], words[1::2], strict=False)}
    return _number(slots, host.partition(".")[0])


def _number(texts: Mapping[str, str], name: str) -> int | None:
    text = texts.get(name, "")
    return int(text) or None if text.isdecimal() else None

"""What a parent job or a batch allocation has granted to this process."""

from collections.abc import Mapping
from dataclasses import dataclass

from lwj.gpu_masks import mask_vendor, visible_gpus
from lwj.places import allocation
from lwj.resource.inventory import Gpu
from lwj.resource.share import SHARE_VARIABLE, Share
from lwj.units import SIZE_UNITS, WHOLE


@dataclass(frozen=True)
class Allotment:
    granter: str
    cores: int | None
    mem: int | None
    gpus: tuple[Gpu, ...]
    vendor: str


def of_parent_job(environ: Mapping[str, str]) -> Allotment | None:
    if not environ.get(SHARE_VARIABLE):
        return None
    share = Share.decode(environ[SHARE_VARIABLE])
    cores = max(1, share.millicores // WHOLE)
    return Allotment("the parent job", cores, share.memory, share.gpus, share.vendor)


def of_batch_allocation(environ: Mapping[str, str], host: str, vendor: str | None) -> Allotment | None:
    name = allocation()
    if name is None:
        return None
    cores = _number(environ, "SLURM_CPUS_ON_NODE") or _lsf_slots(environ, host) or _number(environ, "NCPUS")
    per_core = _number(environ, "SLURM_MEM_PER_CPU")
    megabytes = _number(environ, "SLURM_MEM_PER_NODE") or (per_core and cores and per_core * cores)
    vendor = vendor or mask_vendor(environ)
    # Schedulers leave the mask unset when they grant no GPU: the host's cards are other people's.
    gpus = tuple(map(Gpu, visible_gpus(environ, vendor) or ()))
    mem = megabytes * SIZE_UNITS["M"] if megabytes else None
    on_node = _number(environ, "SLURM_GPUS_ON_NODE") or 0
    if 0 < len(gpus) < on_node and (_number(environ, "SLURM_STEP_NUM_TASKS") or 1) > 1:
        # Each task has a mask of its own, but the other figures are the whole node's.
        cores = cores and max(1, cores * len(gpus) // on_node)
        mem = mem and mem * len(gpus) // on_node
    return Allotment(f"the allocation {name}", cores, mem, gpus, vendor)


def _lsf_slots(environ: Mapping[str, str], host: str) -> int | None:
    words = environ.get("LSB_MCPU_HOSTS", "").split()
    slots = {name.partition(".")[0]: count for name, count in zip(words[::2], words[1::2], strict=False)}
    return _number(slots, host.partition(".")[0])


def _number(texts: Mapping[str, str], name: str) -> int | None:
    text = texts.get(name, "")
    return int(text) or None if text.isdecimal() else None

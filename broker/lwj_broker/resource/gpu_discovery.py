"""Which GPUs a rank owns: those granted, else the driver's, else those declared. A mask narrows them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from lwj.errors import LwjError, counted, quoted
from lwj.gpus import drivers
from lwj.gpus.masks import CUDA_ORDER, FAKE_PREFIX, NVIDIA, mask_vendor, visible_gpus
from lwj.resource.inventory import Gpu
from lwj_broker.core.config import Config
from lwj_broker.resource.outer_allocation import OuterAllocation

T = TypeVar("T")


@dataclass(frozen=True)
class Found:
    gpus: Sequence[Gpu]
    source: str  # Where they come from, or why there are none.
    vendor: str = NVIDIA
    placeholders: bool = False


def find_gpus(config: Config, environ: Mapping[str, str], outer_allocation: OuterAllocation | None) -> Found:
    vendor = outer_allocation.vendor if outer_allocation else drivers.vendor() or mask_vendor(environ)
    mask = None if config.is_default else visible_gpus(environ, vendor)
    if config.gpus == 0:
        return Found((), "it was started with --gpus 0", vendor)
    if config.fake_gpus:
        return _fake(config.fake_gpus, vendor)
    found = _widest(config, outer_allocation, mask)
    if found is None and config.gpus:
        gpus = [Gpu(str(number)) for number in range(config.gpus)]
        return Found(gpus, f"declared by --gpus {config.gpus}", vendor)
    if found is None:
        return Found((), "there is no GPU driver", vendor, placeholders=True)
    if mask is not None and found.gpus:
        limit = f"the inherited GPU mask {quoted(','.join(mask))}"
        if vendor == NVIDIA and found.gpus[0].uuid:
            from lwj.gpus.cuda_masks import translate

            mask = tuple(translate(mask, environ.get(CUDA_ORDER, ""), found.gpus))
        found = _narrowed(found, mask, limit)
    return replace(_own_part(found, config), vendor=vendor)


def part_of(whole: Sequence[T], index: int, parts: int) -> Sequence[T]:
    """Cut `whole` into runs as even as can be, the longer ones first, and return one."""
    size, longer = divmod(len(whole), parts)
    start = index * size + min(index, longer)
    return whole[start : start + size + (index < longer)]


def _widest(
    config: Config, outer_allocation: OuterAllocation | None, mask: Sequence[str] | None
) -> Found | None:
    if config.gpu_discovery:
        from lwj_broker.resource import script

        found = Found(script.list_gpus(config.gpu_discovery), "listed by the discovery script")
        return _within(found, outer_allocation) if outer_allocation else found
    if outer_allocation:
        return _granted(outer_allocation)
    if drivers.vendor():
        return _from_driver()
    if mask is not None:
        source = "named by the inherited GPU mask" if mask else "the inherited GPU mask is empty"
        return Found([Gpu(name) for name in mask], source)
    return None


def _fake(count: int, vendor: str) -> Found:
    """Beside a driver, a number would lead a task to a real GPU."""
    prefix = FAKE_PREFIX if drivers.vendor() else ""
    gpus = [Gpu(f"{prefix}{number}", number=str(number)) for number in range(count)]
    return Found(gpus, f"pretended by --fake-gpus {count}", vendor)


def _from_driver() -> Found:
    try:
        gpus = drivers.start().gpus
    except LwjError as error:
        return Found((), str(error))
    return Found(gpus, "found by the driver" if gpus else "the driver reports none that this user may use")


def _granted(outer_allocation: OuterAllocation) -> Found:
    if not outer_allocation.gpus:
        return Found((), f"{outer_allocation.granter} was granted none")
    known = _from_driver().gpus if drivers.vendor() else ()
    return Found(
        [_completed(gpu, known) for gpu in outer_allocation.gpus], f"granted by {outer_allocation.granter}"
    )


def _within(listed: Found, outer_allocation: OuterAllocation) -> Found:
    found = _narrowed(
        listed, [gpu.name for gpu in outer_allocation.gpus], f"the share of {outer_allocation.granter}"
    )
    granted = {gpu.name: gpu for gpu in outer_allocation.gpus}
    return replace(found, gpus=[_completed(granted.get(gpu.name, gpu), [gpu]) for gpu in found.gpus])


def _completed(granted: Gpu, known: Iterable[Gpu]) -> Gpu:
    """Add what the granter did not say, but no UUID: locking and watching the GPU are its business."""
    gpu = next((gpu for gpu in known if gpu.answers_to(granted.name)), granted)
    return granted._replace(memory=granted.memory or gpu.memory, model=granted.model or gpu.model)


def _narrowed(found: Found, names: Iterable[str], limit: str) -> Found:
    kept: dict[Gpu, str] = {}
    for name in names:
        if gpu := next((gpu for gpu in found.gpus if gpu.answers_to(name)), None):
            kept.setdefault(gpu, name)
    if not kept:
        return Found((), f"{limit} leaves none of the {counted(len(found.gpus), 'GPU')} {found.source}")
    # A name stays as it was written, unless it is a number that CUDA might take for another GPU.
    gpus = [gpu if name.isdigit() else gpu._replace(name=name) for gpu, name in kept.items()]
    return Found(gpus, found.source if len(kept) == len(found.gpus) else f"{found.source}, within {limit}")


def _own_part(found: Found, config: Config) -> Found:
    gpus, ranks = found.gpus, config.local_size
    if config.gpus:
        if config.gpus * ranks > len(gpus):
            each = f" for each of {ranks} ranks" if ranks > 1 else ""
            there = f"{counted(len(gpus), 'GPU')} ({found.source})"
            raise LwjError(
                f"--gpus {config.gpus}{each} is more than the {there}; ask for fewer, or use --fake-gpus"
            )
        if gpus[0].uuid:
            from lwj_broker.resource.gpu_choice import choose

            return Found(choose(part_of(gpus, config.local_rank, ranks), config.gpus, config), found.source)
        gpus = gpus[: config.gpus * ranks]
    part = part_of(gpus, config.local_rank, ranks)
    if gpus and not part:
        return Found((), f"other ranks of this host have its {counted(len(gpus), 'GPU')}")
    return Found(part, found.source)

"""Which GPUs a rank owns: those declared, else those granted, else the driver's; masks narrow all."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from lwj.errors import LwjError, counted, quoted
from lwj.gpu_masks import NVIDIA, mask_vendor, visible_gpus
from lwj.resource.inventory import Gpu
from lwj_broker.config import Config
from lwj_broker.resource import drivers
from lwj_broker.resource.outer_allocation import OuterAllocation

T = TypeVar("T")


@dataclass(frozen=True)
class Found:
    cards: Sequence[Gpu]
    source: str  # Where they come from, or why there are none.
    vendor: str = NVIDIA
    placeholders: bool = False


def find_gpus(config: Config, environ: Mapping[str, str], outer_allocation: OuterAllocation | None) -> Found:
    vendor = outer_allocation.vendor if outer_allocation else drivers.vendor() or mask_vendor(environ)
    mask = None if config.is_default else visible_gpus(environ, vendor)
    if config.gpus == 0:
        return Found((), "it was started with --gpus 0", vendor)
    found = _widest(config, outer_allocation, mask)
    if found is None and config.gpus:
        cards = [Gpu(str(number)) for number in range(config.gpus)]
        return Found(cards, f"declared by --gpus {config.gpus}", vendor)
    if found is None:
        return Found((), "there is no GPU driver", vendor, placeholders=True)
    if mask is not None and found.cards:
        found = _narrowed(found, mask, f"the inherited GPU mask {quoted(','.join(mask))}")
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

        found = Found(script.list_cards(config.gpu_discovery), "listed by the discovery script")
        return _within(found, outer_allocation) if outer_allocation else found
    if outer_allocation:
        return _granted(outer_allocation)
    if drivers.vendor() and config.gpus is None:
        return _from_driver()
    if mask is not None:
        source = "named by the inherited GPU mask" if mask else "the inherited GPU mask is empty"
        return Found([Gpu(name) for name in mask], source)
    return None


def _from_driver() -> Found:
    try:
        cards = drivers.start().cards
    except LwjError as error:
        return Found((), str(error))
    return Found(cards, "found by the driver" if cards else "the driver reports none that this user may use")


def _granted(outer_allocation: OuterAllocation) -> Found:
    if not outer_allocation.gpus:
        return Found((), f"{outer_allocation.granter} was granted none")
    known = _from_driver().cards if drivers.vendor() else ()
    return Found(
        [_completed(card, known) for card in outer_allocation.gpus], f"granted by {outer_allocation.granter}"
    )


def _within(listed: Found, outer_allocation: OuterAllocation) -> Found:
    found = _narrowed(
        listed, [card.name for card in outer_allocation.gpus], f"the share of {outer_allocation.granter}"
    )
    granted = {card.name: card for card in outer_allocation.gpus}
    return replace(found, cards=[_completed(granted.get(card.name, card), [card]) for card in found.cards])


def _completed(granted: Gpu, known: Iterable[Gpu]) -> Gpu:
    """Add what the granter did not say, but no UUID: locking and watching the card are its business."""
    card = next((card for card in known if card.answers_to(granted.name)), granted)
    return granted._replace(memory=granted.memory or card.memory, model=granted.model or card.model)


def _narrowed(found: Found, names: Iterable[str], limit: str) -> Found:
    kept: dict[Gpu, str] = {}
    for name in names:
        if card := next((card for card in found.cards if card.answers_to(name)), None):
            kept.setdefault(card, name)
    if not kept:
        return Found((), f"{limit} leaves none of the {counted(len(found.cards), 'GPU')} {found.source}")
    # A name stays as it was written, unless it is a number that CUDA might take for another card.
    cards = [card if name.isdigit() else card._replace(name=name) for card, name in kept.items()]
    return Found(cards, found.source if len(kept) == len(found.cards) else f"{found.source}, within {limit}")


def _own_part(found: Found, config: Config) -> Found:
    cards, ranks = found.cards, config.local_size
    if config.gpus:
        if config.gpus * ranks > len(cards):
            each = f" for each of {ranks} ranks" if ranks > 1 else ""
            there = f"{counted(len(cards), 'GPU')} ({found.source})"
            raise LwjError(f"--gpus {config.gpus}{each} is more than the {there}; ask for fewer")
        cards = cards[: config.gpus * ranks]
    part = part_of(cards, config.local_rank, ranks)
    if cards and not part:
        return Found((), f"other ranks of this host have its {counted(len(cards), 'GPU')}")
    return Found(part, found.source)

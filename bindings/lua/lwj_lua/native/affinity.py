"""CPU lists and the process's affinity, for `flux/affinity.lua`."""

import os

from lwj.errors import LwjError, quoted
from lwj.idset import IdSet

__all__ = ["bind", "current", "parse", "spell"]

_MAX_CPUS = 1 << 13  # the most that Linux can be built for


def parse(text: str) -> list[int]:
    try:
        if text.lower().startswith("0x"):
            mask = int(text.replace(",", ""), 16)
            cpus = IdSet(cpu for cpu in range(mask.bit_length()) if mask >> cpu & 1)
        else:
            cpus = IdSet.parse(text)
        if all(span.stop <= _MAX_CPUS for span in cpus.ranges):
            return list(cpus)
    except ValueError:
        pass
    raise LwjError(f"Invalid CPU set {quoted(text)}; write one such as 0-2,5")


def spell(cpus: list[int]) -> str:
    return str(IdSet(cpus))


def current() -> list[int]:
    return list(os.sched_getaffinity(0))


def bind(text: str) -> bool:
    os.sched_setaffinity(0, parse(text))
    return True

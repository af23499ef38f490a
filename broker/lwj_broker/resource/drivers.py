"""The GPU driver of this host, whoever made it."""

import ctypes
import os
from functools import cache
from typing import Protocol

from lwj.errors import LwjError
from lwj.gpu_masks import AMD, NVIDIA
from lwj.resource.inventory import Gpu
from lwj_broker.resource import kfd

NVML_LIBRARY = "libnvidia-ml.so.1"
NVIDIA_CONTROL_DEVICE = "/dev/nvidiactl"


class Driver(Protocol):
    cards: list[Gpu]

    def computing_pids(self, uuid: str) -> list[int]:
        """Raises `LwjError` if the card is lost."""

    def used_memory(self, uuid: str) -> int | None:
        """The bytes in use on a card, by anyone, if the driver tells."""


@cache
def vendor() -> str | None:
    """Whose driver is installed. This does not start it, which can take seconds."""
    has_nvidia_cards = os.path.exists(NVIDIA_CONTROL_DEVICE)
    # One system image often serves both kinds of node, so a library alone counts least.
    if not has_nvidia_cards and kfd.is_present():
        return AMD
    return NVIDIA if has_nvidia_cards or _has_nvml() else None


@cache
def start() -> Driver:
    """Start the installed driver, or raise `LwjError` with the cause."""
    if vendor() == AMD:
        return kfd.Driver()
    if not _has_nvml():
        raise LwjError(f"there is an NVIDIA driver, but its {NVML_LIBRARY} cannot be loaded")
    from lwj_broker.resource import nvml

    return nvml.Driver()


def _has_nvml() -> bool:
    try:
        ctypes.CDLL(NVML_LIBRARY)
    except OSError:
        return False
    return True

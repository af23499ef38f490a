"""The GPU driver of this host, whoever made it."""

import ctypes
from functools import cache
from pathlib import Path
from typing import Protocol

from lwj.errors import LwjError, quoted
from lwj.gpus import kfd
from lwj.gpus.device import Gpu
from lwj.gpus.masks import AMD, NVIDIA
from lwj.host.sysfs import read_text

NVML_LIBRARY = "libnvidia-ml.so.1"
NVIDIA_CONTROL_DEVICE = "dev/nvidiactl"
NVIDIA_PCI_VENDOR = "0x10de"
PCI_DISPLAY_CLASS = "0x03"


class Driver(Protocol):
    gpus: list[Gpu]

    def computing_pids(self, uuid: str) -> list[int]:
        """Raises `GpuLostError` if the GPU is lost, and `LwjError` if the question fails otherwise."""

    def used_memory(self, uuid: str) -> int | None:
        """The bytes in use on a GPU, by anyone, if the driver tells."""


@cache
def vendor(root: Path = kfd.ROOT) -> str | None:
    """Whose driver is installed. This does not start it, which can take seconds."""
    if (root / NVIDIA_CONTROL_DEVICE).exists():
        return NVIDIA
    # That device appears only at the driver's first use. One system image often serves both kinds of
    # node, so beside AMD's GPUs the library counts only with a GPU of its own.
    if kfd.is_present(root):
        return NVIDIA if _has_nvidia_on_bus(root) and _load_nvml() else AMD
    return NVIDIA if _load_nvml() else None


@cache
def start() -> Driver:
    """Start the installed driver, or raise `LwjError` with the cause."""
    try:
        return kfd.Driver() if vendor() == AMD else _start_nvml()
    except LwjError:
        raise
    except Exception as error:  # Whatever a driver answers, jobs without GPUs must still run.
        raise LwjError(f"the GPU driver's answer cannot be read: {quoted(str(error))}") from None


def _start_nvml() -> Driver:
    library = _load_nvml()
    if library is None:
        raise LwjError(f"there is an NVIDIA driver, but its {NVML_LIBRARY} cannot be loaded")
    from lwj.gpus import nvml

    return nvml.Driver(library)


def _load_nvml() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(NVML_LIBRARY)
    except OSError:
        return None


def _has_nvidia_on_bus(root: Path) -> bool:
    return any(
        read_text(device / "vendor") == NVIDIA_PCI_VENDOR
        and read_text(device / "class").startswith(PCI_DISPLAY_CLASS)
        for device in root.glob("sys/bus/pci/devices/*")
    )

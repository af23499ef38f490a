"""The GPU driver of this host, whoever made it."""

import ctypes
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Protocol

from lwj.errors import LwjError, quoted
from lwj.gpus import kfd
from lwj.gpus.device import Gpu
from lwj.gpus.masks import AMD, NVIDIA
from lwj.gpus.reading import Reading
from lwj.host.sysfs import read_text

HIDING_VARIABLE = "LWJ_HIDE_GPU_DRIVER"  # With this, the tests run the same on a machine that has GPUs.
NVML_LIBRARY = "libnvidia-ml.so.1"
NVIDIA_CONTROL_DEVICE = "dev/nvidiactl"
NVIDIA_PCI_VENDOR = "0x10de"
PCI_DISPLAY_CLASS = "0x03"


class Driver(Protocol):
    gpus: list[Gpu]

    def computing_pids(self, uuid: str) -> list[int]:
        """Raises `GpuLostError` if the GPU is lost, and `LwjError` if the question fails otherwise."""

    def read(self, uuid: str, by_process: bool) -> Reading:
        """Only `by_process` are the processes listed. It never fails: what is unknown is None."""


# A driver that this process could not load itself, and its vendor.
_helper: tuple[Driver, str | None] | None = None


def vendor() -> str | None:
    """Whose driver is installed. This does not start it, which can take seconds."""
    return _helper[1] if _helper else _own_vendor()


def start() -> Driver:
    """Start the installed driver, or raise `LwjError` with the cause."""
    return _helper[0] if _helper else _start_own()


def may_be_found_with(environ: Mapping[str, str]) -> bool:
    """Whether it is worth asking a process with this environment."""
    folders = filter(None, environ.get("LD_LIBRARY_PATH", "").split(":"))
    has_library = any(os.path.exists(f"{folder}/{NVML_LIBRARY}") for folder in folders)
    return HIDING_VARIABLE not in environ and (has_library or detect() is not None)


@contextmanager
def trying(driver: Driver, its_vendor: str | None) -> Iterator[Callable[[], object]]:
    """Inside this, the driver stands for the installed one. Call what it yields to keep it so."""
    global _helper
    _helper, kept = (driver, its_vendor), list[bool]()
    try:
        yield lambda: kept.append(True)
    finally:
        _helper = _helper if kept else None


@cache
def _own_vendor() -> str | None:
    return None if HIDING_VARIABLE in os.environ else detect()


def detect(root: Path = kfd.ROOT) -> str | None:
    if (root / NVIDIA_CONTROL_DEVICE).exists() or any(map(kfd.may_open, root.glob("dev/nvidia[0-9]*"))):
        return NVIDIA
    # Those devices appear only at the driver's first use. One system image often serves both kinds of
    # node, so beside AMD's GPUs the library counts only with a GPU of its own.
    if kfd.is_present(root):
        return NVIDIA if _has_nvidia_on_bus(root) and _load_nvml() else AMD
    return NVIDIA if _load_nvml() else None


@cache
def _start_own() -> Driver:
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

"""NVIDIA's GPUs and who computes on them, as the driver's NVML library reports.

Import this only where the library exists: pynvml is slow to load.
"""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import pynvml

from lwj.errors import LwjError
from lwj.gpus.device import Gpu
from lwj.gpus.driver_errors import GpuLostError

T = TypeVar("T")

UNANSWERABLE = (
    pynvml.NVML_ERROR_NOT_SUPPORTED,
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
    pynvml.NVML_ERROR_NO_PERMISSION,
    pynvml.NVML_ERROR_NOT_FOUND,
)
GPU_NOT_FOUND = 28  # Older releases of pynvml have no name for it.
FATAL_TO_A_GPU = (
    pynvml.NVML_ERROR_GPU_IS_LOST,
    pynvml.NVML_ERROR_RESET_REQUIRED,
    pynvml.NVML_ERROR_UNKNOWN,
    GPU_NOT_FOUND,
)
UUID = re.compile(r"(GPU|MIG)-[\w/-]+", re.ASCII)
LARGEST_MEMORY = 1 << 60  # NVML fills a figure that it lacks with ones.

PROCESS_QUERIES = [f"nvmlDeviceGetComputeRunningProcesses{version}" for version in ("_v3", "_v2", "")]
# The bytes in a process entry: as a rule, in the first drivers of series 535, and in the oldest query.
ENTRY_SIZES = (24, 32, 16)
MOST_PROCESSES = 1024
LARGEST_PID = 1 << 22


class Driver:
    def __init__(self, library: ctypes.CDLL) -> None:
        self.gpus: list[Gpu] = []
        """The usable GPUs and MIG slices, under names that CUDA takes."""
        self._handles: dict[str, Any] = {}
        # pynvml knows one size of process entry, and so misreads the drivers that write another.
        queries = (getattr(library, name, None) for name in PROCESS_QUERIES)
        self._list_processes = next(filter(None, queries), None)
        try:
            pynvml.nvmlInit()
            self._list_gpus()
        except pynvml.NVMLError as error:
            raise LwjError(f"the NVIDIA driver fails: {error}") from None

    def computing_pids(self, uuid: str) -> list[int]:
        if self._list_processes is None:
            return []
        count = ctypes.c_uint(MOST_PROCESSES)
        entries = ctypes.create_string_buffer(MOST_PROCESSES * max(ENTRY_SIZES))
        code = self._list_processes(self._handles[uuid], ctypes.byref(count), entries)
        if code in UNANSWERABLE:
            return []
        if code != pynvml.NVML_SUCCESS:
            failure = GpuLostError if code in FATAL_TO_A_GPU else LwjError
            raise failure(f"the driver reports: {pynvml.NVMLError(code)} (error {code})")
        return _pids(entries.raw, count.value)

    def used_memory(self, uuid: str) -> int | None:
        try:
            used = int(pynvml.nvmlDeviceGetMemoryInfo(self._handles[uuid]).used)
        except pynvml.NVMLError:
            return None
        return used if used < LARGEST_MEMORY else None

    def _list_gpus(self) -> None:
        failures = []
        has_slices = False
        for index in range(pynvml.nvmlDeviceGetCount()):
            try:
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                mode = _ask(pynvml.nvmlDeviceGetMigMode, handle)
                is_sliced = bool(mode and mode[0] == pynvml.NVML_DEVICE_MIG_ENABLE)
                devices = [self._describe(each) for each in (_slices(handle) if is_sliced else [handle])]
            except pynvml.NVMLError as error:
                failures.append(error)
                continue
            has_slices |= is_sliced
            if devices:
                self.gpus += [devices[0]._replace(number=str(index)), *devices[1:]]
        if failures and not self.gpus:
            raise failures[0]
        # With a gap or with slices, CUDA's numbers are not the driver's, and only a UUID is certain.
        if failures or has_slices:
            self.gpus = [gpu for gpu in self.gpus if UUID.fullmatch(gpu.name)]
        else:
            self.gpus = [gpu._replace(name=str(index)) for index, gpu in enumerate(self.gpus)]

    def _describe(self, handle: Any) -> Gpu:
        uuid = _ask(pynvml.nvmlDeviceGetUUID, handle) or ""
        if not UUID.fullmatch(uuid):
            uuid = f"nvidia{len(self._handles)}"  # Its lock needs a name on which all instances agree.
        self._handles[uuid] = handle
        memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, handle)
        model = _ask(pynvml.nvmlDeviceGetName, handle)
        return Gpu(
            name=uuid,
            memory=memory.total if memory and 0 < memory.total < LARGEST_MEMORY else None,
            model=model if model and model.isprintable() else None,
            uuid=uuid,
        )


def _pids(entries: bytes, count: int) -> list[int]:
    """Read the pid that starts each entry. A wrong size of entry shows by numbers that are no pids."""
    words = memoryview(entries).cast("I")
    readings = [words[:: size // words.itemsize][:count].tolist() for size in ENTRY_SIZES]
    return next((pids for pids in readings if all(0 < pid < LARGEST_PID for pid in pids)), readings[0])


def _slices(gpu: Any) -> Iterator[Any]:
    for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu)):
        if handle := _ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, gpu, index):
            yield handle


def _ask(question: Callable[..., T], *arguments: Any) -> T | None:
    """Return None where this GPU or driver has no answer, as with the memory of an integrated GPU."""
    try:
        return question(*arguments)
    except UnicodeDecodeError:  # Driver 555 on WSL2 gives stray bytes for a name.
        return None
    except pynvml.NVMLError as error:
        if error.value in UNANSWERABLE:
            return None
        raise

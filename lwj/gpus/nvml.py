"""NVIDIA's GPUs and who computes on them, as the driver's NVML library reports.

Import this only where the library exists: pynvml is slow to load.
"""

from __future__ import annotations

import ctypes
import re
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Any, TypeVar

import pynvml

from lwj.errors import LwjError
from lwj.gpus.device import Gpu
from lwj.gpus.driver_errors import GpuLostError
from lwj.gpus.reading import Process, Reading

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
ENTRY = struct.Struct("IQ")
UTILIZATION_SECONDS = 2  # Back from now. The driver takes a sample at least each second.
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
        return [process.pid for process in self._processes(uuid) or ()]

    def read(self, uuid: str, by_process: bool) -> Reading:
        handle, used, utilization, processes = self._handles[uuid], None, None, None
        with suppress(pynvml.NVMLError):
            used = _known(pynvml.nvmlDeviceGetMemoryInfo(handle).used)
        with suppress(pynvml.NVMLError):
            utilization = min(pynvml.nvmlDeviceGetUtilizationRates(handle).gpu, 100)
        with suppress(LwjError):
            processes = self._processes(uuid) if by_process else None
        if processes and processes[1:] and utilization and (busy := self._utilization_by_pid(handle)):
            processes = [process._replace(utilization=busy.get(process.pid, 0)) for process in processes]
        return Reading(used, utilization, processes)

    def _processes(self, uuid: str) -> list[Process] | None:
        if self._list_processes is None:
            return None
        count = ctypes.c_uint(MOST_PROCESSES)
        entries = ctypes.create_string_buffer(MOST_PROCESSES * max(ENTRY_SIZES))
        code = self._list_processes(self._handles[uuid], ctypes.byref(count), entries)
        if code in UNANSWERABLE:
            return None
        if code != pynvml.NVML_SUCCESS:
            failure = GpuLostError if code in FATAL_TO_A_GPU else LwjError
            raise failure(f"the driver reports: {pynvml.NVMLError(code)} (error {code})")
        return _read_entries(entries, count.value)

    @staticmethod
    def _utilization_by_pid(handle: Any) -> dict[int, int]:
        """The driver lists only the processes that were busy, and fails if none was."""
        since = int((time.time() - UTILIZATION_SECONDS) * 1e6)
        try:
            samples = pynvml.nvmlDeviceGetProcessUtilization(handle, since)
        except pynvml.NVMLError:
            return {}
        return {
            each.pid: min(each.smUtil, 100) for each in sorted(samples, key=attrgetter("smUtil")) if each.pid
        }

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


def _read_entries(entries: ctypes.Array[ctypes.c_char], count: int) -> list[Process]:
    """Each starts with a pid and its memory. A wrong size of entry shows by numbers that are no pids."""
    readings = [[ENTRY.unpack_from(entries, place * size) for place in range(count)] for size in ENTRY_SIZES]
    likely = (found for found in readings if all(0 < pid < LARGEST_PID for pid, _ in found))
    return [Process(pid, _known(memory)) for pid, memory in next(likely, readings[0])]


def _known(memory: int) -> int | None:
    return memory if memory < LARGEST_MEMORY else None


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

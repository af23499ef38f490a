"""NVIDIA's cards and who computes on them, as the driver's NVML library reports.

Import this only where the library exists: pynvml is slow to load.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import pynvml

from lwj.errors import LwjError
from lwj.resource.inventory import Gpu

T = TypeVar("T")

UNANSWERABLE = (
    pynvml.NVML_ERROR_NOT_SUPPORTED,
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
    pynvml.NVML_ERROR_NO_PERMISSION,
    pynvml.NVML_ERROR_NOT_FOUND,
)
FATAL_TO_A_CARD = (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED)


class Driver:
    def __init__(self) -> None:
        self.cards: list[Gpu] = []
        """The usable cards and MIG slices, under names that CUDA takes."""
        self._handles: dict[str, Any] = {}
        try:
            pynvml.nvmlInit()
            self._list_cards()
        except pynvml.NVMLError as error:
            raise LwjError(f"the NVIDIA driver fails: {error}") from None

    def computing_pids(self, uuid: str) -> list[int]:
        try:
            return [each.pid for each in pynvml.nvmlDeviceGetComputeRunningProcesses(self._handles[uuid])]
        except pynvml.NVMLError as error:
            if error.value in FATAL_TO_A_CARD:
                raise LwjError(f"the driver reports: {error}") from None
            return []

    def used_memory(self, uuid: str) -> int | None:
        try:
            return int(pynvml.nvmlDeviceGetMemoryInfo(self._handles[uuid]).used)
        except pynvml.NVMLError:
            return None

    def _list_cards(self) -> None:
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
                self.cards += [devices[0]._replace(number=str(index)), *devices[1:]]
        if failures and not self.cards:
            raise failures[0]
        # With a gap or with slices, CUDA's numbers are not the driver's, and only a UUID is certain.
        if not failures and not has_slices:
            self.cards = [card._replace(name=str(index)) for index, card in enumerate(self.cards)]

    def _describe(self, handle: Any) -> Gpu:
        uuid = pynvml.nvmlDeviceGetUUID(handle)
        self._handles[uuid] = handle
        memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, handle)
        model = _ask(pynvml.nvmlDeviceGetName, handle)
        return Gpu(name=uuid, memory=memory.total if memory else None, model=model, uuid=uuid)


def _slices(card: Any) -> Iterator[Any]:
    for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
        if handle := _ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, card, index):
            yield handle


def _ask(question: Callable[..., T], *arguments: Any) -> T | None:
    """Return None where this card or driver has no answer, as with the memory of an integrated GPU."""
    try:
        return question(*arguments)
    except pynvml.NVMLError as error:
        if error.value in UNANSWERABLE:
            return None
        raise

"""AMD's GPUs, as the kernel's kfd driver lists them."""

from __future__ import annotations

import os
from pathlib import Path

from lwj.errors import LwjError
from lwj.gpus.device import Gpu
from lwj.gpus.reading import Process, Reading
from lwj.host.sysfs import read_text

KFD = "sys/class/kfd/kfd"
ROOT = Path("/")

# kfd does not say which GPUs are part of a CPU, and newer kernels give the host's memory as theirs.
DISPLAY_CHIPS = ("gfx902", "gfx909", "gfx90c", "gfx1033", "gfx1035", "gfx1036", "gfx1037")
# These are fit to compute on, but no match for a discrete GPU beside them.
APU_CHIPS = ("gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153")


def is_present(root: Path = ROOT) -> bool:
    if not (root / KFD / "topology").exists():  # A container may have the device, and hide what it is.
        return may_open(root / "dev/kfd")
    return any(_chip(properties) not in DISPLAY_CHIPS for _, properties in _gpu_nodes(root))


class Driver:
    def __init__(self, root: Path = ROOT) -> None:
        if not may_open(root / "dev/kfd"):
            raise LwjError("the AMD driver lists GPUs, but this user cannot open /dev/kfd")
        self.gpus: list[Gpu] = []
        """The compute GPUs that this process may open, numbered as ROCR numbers all that it may."""
        self._root = root
        self._gpu_ids: dict[str, str] = {}
        self._devices: dict[str, Path] = {}
        nodes = [
            (node, properties)
            for node, properties in _gpu_nodes(root)
            if may_open(root / "dev/dri" / _render_device(properties))
        ]
        integrated = DISPLAY_CHIPS + APU_CHIPS
        has_discrete = any(_chip(properties) not in integrated for _, properties in nodes)
        for number, (node, properties) in enumerate(nodes):
            if _chip(properties) not in (integrated if has_discrete else DISPLAY_CHIPS):
                self._add(number, node, properties)

    def computing_pids(self, uuid: str) -> list[int]:
        # A process has an entry for every GPU, whether it uses it or not.
        return [pid for pid, size in self._usage(uuid).items() if size]

    def read(self, uuid: str, by_process: bool) -> Reading:
        usage, busy = self._usage(uuid), read_text(self._devices[uuid] / "gpu_busy_percent")
        processes = [Process(pid, size) for pid, size in usage.items() if size]
        return Reading(sum(usage.values()), int(busy) if busy.isdecimal() else None, processes)

    def _usage(self, uuid: str) -> dict[int, int]:
        files = (self._root / KFD).glob(f"proc/*/vram_{self._gpu_ids[uuid]}")
        return {int(file.parent.name): int(read_text(file) or 0) for file in files}

    def _add(self, number: int, node: Path, properties: dict[str, int]) -> None:
        device = _render_device(properties)
        serial = properties.get("unique_id")
        uuid = f"GPU-{serial:016x}" if serial else device
        if uuid in self._gpu_ids:  # The partitions of one GPU share its serial.
            uuid = device
        self._gpu_ids[uuid] = read_text(node / "gpu_id")
        banks = node.glob("mem_banks/*/properties")
        memory = sum(_properties(bank).get("size_in_bytes", 0) for bank in banks)
        self._devices[uuid] = self._root / "sys/class/drm" / device / "device"
        product = read_text(self._devices[uuid] / "product_name")
        model = product if product and product.isprintable() else _chip(properties)
        self.gpus.append(Gpu(str(number), memory or None, model, uuid))


def _gpu_nodes(root: Path) -> list[tuple[Path, dict[str, int]]]:
    nodes = sorted((root / KFD).glob("topology/nodes/[0-9]*"), key=lambda node: int(node.name))
    described = ((node, _properties(node / "properties")) for node in nodes)
    return [(node, properties) for node, properties in described if properties.get("simd_count")]


def _render_device(properties: dict[str, int]) -> str:
    return f"renderD{properties.get('drm_render_minor')}"


def _chip(properties: dict[str, int]) -> str | None:
    """Spell version 90010 as gfx90a."""
    version = properties.get("gfx_target_version")
    return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}" if version else None


def may_open(device: Path) -> bool:
    # A device cgroup shows only when the file is opened.
    try:
        os.close(os.open(device, os.O_RDWR))
    except OSError:
        return False
    return True


def _properties(path: Path) -> dict[str, int]:
    pairs = (line.partition(" ") for line in read_text(path).splitlines())
    return {key: int(value) for key, _, value in pairs if value.isdecimal()}

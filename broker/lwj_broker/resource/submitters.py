"""What a submitter's environment says about GPUs: its mask, and perhaps a driver that this broker lacks."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from lwj.errors import LwjError, counted
from lwj.gpus import drivers
from lwj.gpus.masks import NVIDIA, users_mask
from lwj.job import states
from lwj.job.fields import LOCAL
from lwj.resource.inventory import Inventory
from lwj.settings import Settings
from lwj_broker.core.config import Config
from lwj_broker.job.model import Fields
from lwj_broker.job.selection import Selection
from lwj_broker.job.table import JobTable
from lwj_broker.resource.discovery import discover
from lwj_broker.sched.scheduler import Scheduler

_MOST_SUBMISSIONS_TRIED = 100


class SubmittersGpus:
    on_found: Sequence[Callable[[Inventory], object]] = ()

    def __init__(self, config: Config, scheduler: Scheduler, table: JobTable) -> None:
        self._config = config
        self._scheduler = scheduler
        self._table = table
        # It has shaped this rank's inventory already, and says nothing of other hosts' GPUs.
        self._inherited_mask = None if config.is_default else users_mask(os.environ)

    def resolve(self, request: dict[str, Any], _: Settings) -> Fields:
        order = request.pop("gpu_order", None)
        if request.get("on", LOCAL) != LOCAL:
            return {}
        if 0 not in self._scheduler.nodes:  # Only workers run jobs.
            return {}
        wants_gpus = request.get("gpus_per_task") or request.get("gpu_mem")
        if wants_gpus:
            self._look_for_driver(request.get("environ", os.environ))
        nodes = self._scheduler.nodes
        if wants_gpus and all(node.inventory.placeholders for node in nodes.values()):
            return {"placeholder-gpus": True}
        if "gpu_mask" in request and tuple(request["gpu_mask"]) == self._inherited_mask:
            del request["gpu_mask"]
        elif "gpu_mask" in request and order is not None and self._has_nvidias_gpus():
            from lwj.gpus.cuda_masks import translate

            request["gpu_mask"] = translate(request["gpu_mask"], order, drivers.start().gpus)
        return {}

    def resume(self) -> None:
        """An earlier broker may have had its driver from the submitter of one of these jobs."""
        if self._is_without_gpus():
            specs = islice(Selection().only(states.OPEN).specs(self._table), _MOST_SUBMISSIONS_TRIED)
            real = (spec for spec in specs if spec.request.gpus and "placeholder-gpus" not in spec.fields)
            if spec := next((spec for spec in real if not spec.engine), None):
                with suppress(LwjError):
                    self._look_for_driver(spec.fields.get("environ", os.environ))

    def _has_nvidias_gpus(self) -> bool:
        inventory = self._scheduler.nodes[0].inventory
        return inventory.has_real_gpus and inventory.vendor == NVIDIA

    def _is_without_gpus(self) -> bool:
        is_told = self._config.gpus == 0 or self._config.gpu_discovery
        own = [node.inventory for node in self._scheduler.nodes.values() if not node.inventory.name]
        return bool(own) and not is_told and not any(inventory.gpus for inventory in own)

    def _look_for_driver(self, environ: Mapping[str, str]) -> None:
        if not (self._is_without_gpus() and drivers.may_be_found_with(environ)):
            return
        from lwj.gpus.helper import HelperDriver

        try:
            driver = HelperDriver(environ)
        except LwjError as error:
            raise LwjError(
                f"the job needs a GPU, but {error}; see that nvidia-smi or rocm-smi works"
            ) from None
        with drivers.trying(driver, driver.vendor) as keep:
            inventory = discover(self._config)
            if inventory.gpus and self._config.size == 1:
                keep()
                for action in self.on_found:
                    action(inventory)
                return
        driver.close()
        if inventory.gpus:
            cause = f"this host has {counted(len(driver.gpus), 'GPU')}, whose driver the instance cannot load"
            raise LwjError(f"{cause}; start it anew from this shell")
        if driver.vendor and self._scheduler.nodes[0].inventory.placeholders:
            raise LwjError(f"the job needs a GPU, but {inventory.gpu_source}; leave out -g")

"""What the instance's nodes decide about a request that is to run on them."""

from typing import Any

from lwj.job.fields import LOCAL
from lwj.settings import Settings
from lwj_broker.executors.steps import parent_of
from lwj_broker.job.model import Fields
from lwj_broker.job.table import JobTable
from lwj_broker.sched.scheduler import Scheduler


class ShellResolver:
    def __init__(self, table: JobTable, scheduler: Scheduler, *, is_default: bool) -> None:
        self._table = table
        self._scheduler = scheduler
        self._is_default = is_default

    def resolve(self, request: dict[str, Any], _: Settings) -> Fields:
        if request.get("on", LOCAL) != LOCAL:
            return {}
        if "jobid" in request:
            request["ntasks"] = request["nnodes"] = len(
                parent_of(self._table, request["jobid"]).attempt.ranks
            )
        wants_gpus = request.get("gpus_per_task") or request.get("gpu_mem")
        if wants_gpus and all(node.inventory.placeholders for node in self._scheduler.nodes.values()):
            return {"placeholder-gpus": True}
        if not self._is_default:
            # Only the default instance leaves it to each submitter's mask which GPUs a job may have.
            request.pop("gpu_mask", None)
        return {}

"""A step takes its shape from its parts, or else from its parent job."""

from typing import Any

from lwj.job.fields import LOCAL
from lwj.settings import Settings
from lwj_broker.executors.steps import parent_of
from lwj_broker.job.model import Fields
from lwj_broker.job.table import JobTable


class StepResolver:
    def __init__(self, table: JobTable) -> None:
        self._table = table

    def resolve(self, request: dict[str, Any], _: Settings) -> Fields:
        if request.get("on", LOCAL) != LOCAL:
            return {}
        if "jobid" in request:
            ranks = parent_of(self._table, request["jobid"]).attempt.ranks
            tasks = [part["tasks"] for part in request.get("parts", ())] or [1] * len(ranks)
            request["ntasks"], request["nnodes"] = sum(tasks), len(tasks)
        return {}

"""The engines' place in the job module. An instance that sends no job to one imports only this."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lwj.job.fields import LOCAL
from lwj.settings import Settings
from lwj_broker.job.job import Job
from lwj_broker.job.manager import Fields
from lwj_broker.job.module import Jobs
from lwj_broker.job.table import IS_OPEN
from lwj_broker.main.lifecycle import Broker

if TYPE_CHECKING:
    from lwj_broker.engines.service import Engines

_MAY_BE_EXTERNAL = f"WHERE {IS_OPEN} AND instr(own, CAST('engine-tag' AS BLOB))"


class EngineGate:
    """The last gate but the scheduler: a job for an engine stops here, and so allocates nothing."""

    def __init__(self, broker: Broker, jobs: Jobs) -> None:
        self._broker = broker
        self._jobs = jobs
        self._engines: Engines | None = None
        jobs.manager.gates.insert(-1, self)
        jobs.ingest.resolvers.append(_resolve)
        broker.on_quorum.insert(0, self._find_again)
        broker.router.add_on_demand("engine", self._service)

    def keep(self, ids: Sequence[int], fields: Fields) -> bool:
        if "engine" not in fields:
            return False
        self._service().enqueue(ids, fields)
        return True

    def withdraw(self, job: Job) -> None:
        if self._engines:
            self._engines.withdraw(job)

    def reason(self, job: Job) -> str | None:
        return self._engines.reason(job) if self._engines else None

    def _find_again(self) -> None:
        for job in list(self._jobs.table.select(_MAY_BE_EXTERNAL)):
            if "engine-tag" in job.own:
                self._service().post(job)

    def _service(self) -> "Engines":
        if self._engines is None:
            from lwj_broker.engines.service import Engines

            self._engines = Engines(self._broker, self._jobs)
        return self._engines


def _resolve(request: dict[str, Any], settings: Settings) -> Fields:
    if request.get("on", LOCAL) == LOCAL:
        return {}
    from lwj.engines.admission import admit

    return admit(request, settings)

"""Jobs that hold the resources for which their own sub-jobs wait. This is worked out when it is asked for."""

from itertools import islice

from lwj.idset import IdSet
from lwj.job import states
from lwj_broker.job.model import Job, Spec
from lwj_broker.job.selection import Selection
from lwj_broker.job.table import JobTable

_MOST_SUBMISSIONS = 2000


class Deadlocks:
    def __init__(self, table: JobTable) -> None:
        self._table = table
        self._known: tuple[object, bool] = None, False

    def reason(self, job: Job) -> str | None:
        """For a job that lacks free resources."""
        table = self._table
        if _submitter(job.spec) not in table.active:
            return None
        moment = table.last_id, table.open_count, len(table.active)
        if self._known[0] != moment:
            waiting = islice(Selection().only(states.WAITING).specs(table), _MOST_SUBMISSIONS)
            self._known = moment, table.active.keys() <= set(map(_submitter, waiting))
        if not self._known[1]:
            return None
        holders = f"{'job' if len(table.active) == 1 else 'jobs'} {IdSet(table.active)}"
        cause = f"likely a deadlock: the resources are held by {holders}, whose own sub-jobs are waiting"
        return f"{cause}; let them ask for less, such as -c 0.1, or run lwj start inside them"


def _submitter(spec: Spec) -> int | None:
    """The job that submitted these."""
    job_id = spec.fields.get("environ", {}).get("FLUX_JOB_ID", "")
    return int(job_id) if job_id.isdecimal() else None

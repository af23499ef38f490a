"""The default instance has the `nice` value and the hard limits of whoever started it, and cannot shed them.

So a job must not run in an instance that is more restricted than its submitter was.
"""

import errno
import os
import resource
from collections.abc import Callable, Sequence

from lwj.errors import LwjError
from lwj.job.soft_limits import RESOURCES
from lwj_broker.job.model import Fields, Job, Spec
from lwj_broker.job.table import JobTable


class Restrictions:
    def __init__(self, table: JobTable, make_way: Callable[[], object], *, is_default: bool) -> None:
        self._active = table.active
        self._make_way = make_way
        hard_limits = {name: resource.getrlimit(number)[1] for name, number in RESOURCES.items()}
        self._nice = os.nice(0) if is_default else None
        self._limits = {name: hard for name, hard in hard_limits.items() if hard != resource.RLIM_INFINITY}

    def admit(self, job: Fields) -> None:
        """An idle instance ends, so that the submitter starts the next. A busy one refuses."""
        if restriction := self._restriction(job):
            if self._active:
                remedy = "wait for its jobs to end, or run this under lwj start"
                raise LwjError(
                    f"the default instance was started {restriction}, which your job would inherit; {remedy}"
                )
            self._make_way()
            raise LwjError("the default instance is being replaced; try again", errno.ERESTART)

    def keep(self, ids: Sequence[int], spec: Spec) -> bool:
        """They wait in the store, for the next instance."""
        return self._restriction(spec.fields) is not None

    def withdraw(self, job: Job) -> None:
        """Nothing is noted here."""

    def reason(self, job: Job) -> str | None:
        if restriction := self._restriction(job.spec.fields):
            remedy = "when no job runs, submit any job from an unrestricted shell"
            return f"the instance was started {restriction}, which this job must not inherit; {remedy}"
        return None

    def _restriction(self, job: Fields) -> str | None:
        if self._nice is None or "engine" in job:
            return None
        if job.get("nice", self._nice) < self._nice:
            return f"with nice {self._nice}"
        for name, hard in self._limits.items():
            wanted = job.get("soft-limits", {}).get(name, 0)
            if wanted == resource.RLIM_INFINITY or wanted > hard:
                return f"with a {name} limit of {hard}"
        return None

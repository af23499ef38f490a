"""What wreck's scripts write into a record where it can have no effect.

In wreck a record was plain data, so scripts overwrite a job's state, or the sizes of one that runs, and read
them back. The record shows such a note until the job's next change of state. Nothing else heeds it.
"""

from typing import Any

from lwj_broker.job.model import Fields, Job

_KEY = "notes"


def shown(job: Job) -> dict[str, Any]:
    state, values = job.overrides.get(_KEY, (None, None))
    return dict(values) if state == job.state else {}


def adding(job: Job, values: Fields) -> dict[str, Any]:
    """The change to a job that notes these values too."""
    return {_KEY: [job.state, shown(job) | dict(values)]}

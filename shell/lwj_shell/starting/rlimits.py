"""The submitter's `nice` and `ulimit`, where they differ from the shell's.

The shell cannot take these on for the moment of a spawn: it may never get its priority back, and a limit
could kill it. So such a job's tasks are forked, which other jobs do not pay for.
"""

from __future__ import annotations

import os
import resource
from collections.abc import Mapping
from typing import Any, NamedTuple

from lwj.job.soft_limits import RESOURCES


class Rlimits(NamedTuple):
    nicer_by: int
    limits: Mapping[int, tuple[int, int]]

    def apply(self) -> None:
        os.nice(self.nicer_by)
        for number, limits in self.limits.items():
            resource.setrlimit(number, limits)


def of_job(fields: Mapping[str, Any]) -> Rlimits | None:
    """None if tasks may simply inherit. They get no better priority or hard limit than the shell has."""
    limits = {}
    for name, wanted in fields.get("soft-limits", {}).items():
        soft, hard = resource.getrlimit(RESOURCES[name])
        if hard != resource.RLIM_INFINITY and (wanted == resource.RLIM_INFINITY or wanted > hard):
            wanted = hard
        if wanted != soft:
            limits[RESOURCES[name]] = wanted, hard
    own_nice = os.nice(0)
    nicer_by = max(fields.get("nice", own_nice) - own_nice, 0)
    return Rlimits(nicer_by, limits) if nicer_by or limits else None

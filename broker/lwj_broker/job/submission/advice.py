"""One-line notes for a person who submits at a terminal. Scripts never see them."""

import os

from lwj.host.allocation import uncovered_nodes
from lwj.job.totals import wants_gpus
from lwj_broker.job.manager import Fields
from lwj_broker.sched.scheduler import Scheduler


class Advice:
    def __init__(self, scheduler: Scheduler, *, is_default: bool) -> None:
        self._scheduler = scheduler
        # Only the default instance is expected to outlive a logout, and saying so once is enough.
        self._may_mention_logout = is_default

    def on(self, job: Fields) -> list[str]:
        notes = []
        if self._misses_gpus(job):
            notes.append("this job sees no GPU; ask for one with -g 1, or say -g 0")
        if self._may_mention_logout and "engine" not in job and (uncovered := uncovered_nodes(1)):
            notes.append(uncovered)
        if self._may_mention_logout:
            from lwj.host import logout

            self._may_mention_logout = False
            if logout.kills_processes(os.getuid()):
                notes.append(f"this system kills your jobs when you log out; {logout.REMEDY}")
        return notes

    def _misses_gpus(self, job: Fields) -> bool:
        chose = (
            "opts.gpus-per-task" in job
            or "inside" in job
            or "engine" in job
            or "gpubind" in job.get("options", ())
        )
        has_gpus = any(node.inventory.gpus for node in self._scheduler.nodes.values())
        return has_gpus and not (chose or wants_gpus(job))

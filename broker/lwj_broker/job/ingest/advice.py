"""One-line notes for whoever submits. Some are only for a person at a terminal."""

import os

from lwj.host.allocation import uncovered_nodes
from lwj_broker.job.model import Spec
from lwj_broker.sched.scheduler import Scheduler


class Advice:
    def __init__(self, scheduler: Scheduler, *, is_default: bool) -> None:
        self._scheduler = scheduler
        # Only the default instance is expected to outlive a logout, and saying so once is enough.
        self._may_mention_logout = is_default
        self._uncovered_nodes = uncovered_nodes(1) if is_default else None

    def on(self, spec: Spec, *, at_terminal: bool) -> list[str]:
        notes = []
        # A script that sets a mask surely means its job to have a GPU.
        if (at_terminal or spec.fields.get("gpu-mask")) and self._misses_gpus(spec):
            notes.append("this job sees no GPU; ask for one with -g 1, or say -g 0")
        if not (spec.engine or spec.bypasses_scheduler) and self._scheduler.awaits_unknown_node(spec.request):
            notes.append("no node that the instance knows can hold this job; it waits for a worker that can")
        if self._uncovered_nodes and not spec.engine:
            notes.append(self._uncovered_nodes)
            self._uncovered_nodes = None
        if at_terminal and self._may_mention_logout:
            from lwj.host import logout

            self._may_mention_logout = False
            if logout.kills_processes(os.getuid()):
                notes.append(f"this system kills your jobs when you log out; {logout.REMEDY}")
        return notes

    def _misses_gpus(self, spec: Spec) -> bool:
        has_chosen = "opts.gpus-per-task" in spec.fields or "gpubind" in spec.fields.get("options", ())
        has_gpus = any(node.inventory.gpus for node in self._scheduler.nodes.values())
        return has_gpus and not (has_chosen or spec.request.gpus or spec.parent or spec.engine)

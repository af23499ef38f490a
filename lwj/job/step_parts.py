"""The shape of a step that takes only some of its parent job's allocation."""

from __future__ import annotations

from lwj import limits
from lwj.kinds import Integer, Kind

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_COUNT = Integer(0, limits.TASKS_PER_JOB)
_POSITIVE = Integer(1, limits.TASKS_PER_JOB)


class StepParts(Kind):
    """A part for each node of the step.

    Its `nodes` are the places in the parent's allocation, from 0, that it may take. With none it takes any.
    """

    wants = 'a list such as [{"tasks": 2, "cores": 4, "gpus": 1, "nodes": [0]}]'
    json_types = ("array",)

    def check(self, value: object) -> list[dict[str, Any]]:
        if not (isinstance(value, list) and value and all(isinstance(part, dict) for part in value)):
            raise ValueError
        return [
            {
                "tasks": _POSITIVE.check(part.get("tasks")),
                "cores": _POSITIVE.check(part.get("cores")),
                "gpus": _COUNT.check(part.get("gpus", 0)),
                "nodes": list(map(_COUNT.check, part.get("nodes", ()))),
            }
            for part in value
        ]

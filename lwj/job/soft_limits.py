"""The `ulimit` values that pass from a submitter to its tasks."""

from __future__ import annotations

import resource

from lwj.kinds import Kind

# The others, such as locked memory and open files, are tuned for a host and not for a program.
RESOURCES = {
    "as": resource.RLIMIT_AS,
    "core": resource.RLIMIT_CORE,
    "cpu": resource.RLIMIT_CPU,
    "data": resource.RLIMIT_DATA,
    "fsize": resource.RLIMIT_FSIZE,
    "stack": resource.RLIMIT_STACK,
}


def of_this_process() -> dict[str, int]:
    return {name: resource.getrlimit(number)[0] for name, number in RESOURCES.items()}


class SoftLimits(Kind):
    wants = f"a table of whole numbers, -1 for no limit, with names among {', '.join(RESOURCES)}"
    json_types = ("object",)

    def check(self, value: object) -> dict[str, int]:
        if not isinstance(value, dict) or not value.keys() <= RESOURCES.keys():
            raise ValueError
        if not all(type(limit) is int and -1 <= limit < 1 << 63 for limit in value.values()):
            raise ValueError
        return value

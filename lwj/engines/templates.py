"""An engine's arguments, from a site's templates: `--gpus={{ngpus}}`."""

import math
from collections.abc import Callable, Sequence

from lwj.engines.engine import EngineJob
from lwj.errors import LwjError, nearest, quoted
from lwj.job import fields
from lwj.job.templates import fill, names_in
from lwj.kinds import Amount, Duration, Integer, Size, Text
from lwj.units import SIZE_UNITS

_MEGABYTE = SIZE_UNITS["M"]
# Of an option and a total that have one name, the total is declared later.
_KEY_BY_NAME = {
    field.flag: field.key
    for field in fields.with_flag(fields.LUA)
    if field.flags & fields.LISTING
    and (field.flags & fields.EVENT or isinstance(field.kind, Amount | Duration | Integer | Size | Text))
}


def _cores_per_task(engine_job: EngineJob) -> int:
    cores: float = engine_job.job.get("opts.cores-per-task", 1)
    return math.ceil(cores)


def _is_spread(engine_job: EngineJob) -> bool:
    return "opts.nnodes" in engine_job.job or "opts.tasks-per-node" in engine_job.job


_DERIVED: dict[str, Callable[[EngineJob], object]] = {
    "name": lambda engine_job: engine_job.job.get("name", engine_job.tag),
    "cores-per-task": _cores_per_task,
    "tasks-per-node": lambda engine_job: _is_spread(engine_job) and engine_job.tasks_per_node,
    "cores-per-node": lambda engine_job: engine_job.per_node("cores-per-task", 1),
    "gpus-per-node": lambda engine_job: engine_job.per_node("gpus-per-task"),
    "slots": lambda engine_job: engine_job.nodes * engine_job.per_node("cores-per-task", 1),
    "mem-per-node-mb": lambda engine_job: math.ceil(engine_job.per_node("mem") / _MEGABYTE),
    "mem-per-core-mb": lambda engine_job: math.ceil(
        engine_job.job.get("opts.mem", 0) / _cores_per_task(engine_job) / _MEGABYTE
    ),
    "walltime-minutes": lambda engine_job: math.ceil(engine_job.time_limit / 60),
}
NAMES = sorted({*_KEY_BY_NAME, *_DERIVED})


def check(templates: Sequence[str], where: str) -> None:
    for template in templates:
        for name in names_in(template):
            if name not in NAMES:
                remedy = nearest(name, NAMES, f"the names are {', '.join(NAMES)}")
                raise LwjError(f"{where}: unknown name {quoted(name)} in {quoted(template)}; {remedy}")


def arguments(engine_job: EngineJob, as_text: Callable[[str], str] = str) -> list[str]:
    """The site's, its GPU list if the job wants GPUs, and then the user's own.

    An argument with a value that is unset or 0 is left out, and so is the flag that it belongs to.
    `as_text` takes from a value whatever meaning the engine would see in it.
    """
    values: dict[str, object] = {name: engine_job.job.get(key) for name, key in _KEY_BY_NAME.items()}
    values |= {name: derive(engine_job) for name, derive in _DERIVED.items()}
    texts = {name: as_text(str(value)) for name, value in values.items() if value}
    templates = [
        *engine_job.settings["arguments"],
        *(engine_job.settings["gpu-arguments"] if values["ngpus"] else ()),
    ]
    filled = []
    for before, template in zip(["", *templates], templates, strict=False):
        if all(name in texts for name in names_in(template)):
            filled.append(fill(template, texts))
        elif _is_bare_flag(before) and not template.startswith("-"):
            filled.pop()
    return [*filled, *engine_job.job.get("engine-arg", ())]


def _is_bare_flag(template: str) -> bool:
    return template.startswith("-") and "=" not in template and not names_in(template)

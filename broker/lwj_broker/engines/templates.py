"""An engine's arguments, from a site's templates: `--gpus={{ngpus}}`."""

import math
from collections.abc import Callable, Sequence

from lwj.errors import LwjError, nearest, quoted
from lwj.job import fields
from lwj.job.templates import fill, names_in
from lwj.kinds import Amount, Duration, Integer, Size, Text
from lwj.units import SIZE_UNITS
from lwj_broker.engines.engine import Order

_MEGABYTE = SIZE_UNITS["M"]
# Of an option and a total that have one name, the total is declared later.
_KEY_BY_NAME = {
    field.flag: field.key
    for field in fields.shown_in(fields.LUA)
    if field.views & fields.LISTING
    and (field.views & fields.EVENT or isinstance(field.kind, Amount | Duration | Integer | Size | Text))
}


def _cores_per_task(order: Order) -> int:
    cores: float = order.job.get("opts.cores-per-task", 1)
    return math.ceil(cores)


def _is_spread(order: Order) -> bool:
    return "opts.nnodes" in order.job or "opts.tasks-per-node" in order.job


_DERIVED: dict[str, Callable[[Order], object]] = {
    "name": lambda order: order.job.get("name", order.tag),
    "cores-per-task": _cores_per_task,
    "tasks-per-node": lambda order: _is_spread(order) and order.tasks_per_node,
    "cores-per-node": lambda order: order.per_node("cores-per-task", 1),
    "gpus-per-node": lambda order: order.per_node("gpus-per-task"),
    "slots": lambda order: order.nodes * order.per_node("cores-per-task", 1),
    "mem-per-node-mb": lambda order: math.ceil(order.per_node("mem") / _MEGABYTE),
    "mem-per-core-mb": lambda order: math.ceil(
        order.job.get("opts.mem", 0) / _cores_per_task(order) / _MEGABYTE
    ),
    "walltime-minutes": lambda order: math.ceil(order.time_limit / 60),
}
NAMES = sorted({*_KEY_BY_NAME, *_DERIVED})


def check(templates: Sequence[str], where: str) -> None:
    for template in templates:
        for name in names_in(template):
            if name not in NAMES:
                remedy = nearest(name, NAMES, f"the names are {', '.join(NAMES)}")
                raise LwjError(f"{where}: unknown name {quoted(name)} in {quoted(template)}; {remedy}")


def arguments(order: Order, as_text: Callable[[str], str] = str) -> list[str]:
    """The site's, its GPU list if the job wants GPUs, and then the user's own.

    An argument with a value that is unset or 0 is left out, and so is the flag that it belongs to.
    `as_text` takes from a value whatever meaning the engine would see in it.
    """
    values: dict[str, object] = {name: order.job.get(key) for name, key in _KEY_BY_NAME.items()}
    values |= {name: derive(order) for name, derive in _DERIVED.items()}
    texts = {name: as_text(str(value)) for name, value in values.items() if value}
    templates = [*order.settings["arguments"], *(order.settings["gpu-arguments"] if values["ngpus"] else ())]
    filled = []
    for before, template in zip(["", *templates], templates, strict=False):
        if all(name in texts for name in names_in(template)):
            filled.append(fill(template, texts))
        elif _is_bare_flag(before) and not template.startswith("-"):
            filled.pop()
    return [*filled, *order.job.get("engine-arg", ())]


def _is_bare_flag(template: str) -> bool:
    return template.startswith("-") and "=" not in template and not names_in(template)

"""`--dependency`, as the fields `after`, `after_any` and `conditions`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lwj.errors import LwjError, quoted
from lwj.idset import IdSet
from lwj_slurm.finding import Finder, JobId
from lwj_slurm.options import Given, unsupported

_SINGLETON, _AFTERCORR = "singleton", "aftercorr"
# What the jobs that each kind names are to do.
_VERBS = {
    "after": "start",
    "afterany": "end",
    "afterok": "succeed",
    "afternotok": "fail",
    _AFTERCORR: "succeed",
}
# These are an ordinary job's dependencies, which lwj's own commands show.
_FIELDS = {"succeed": "after", "end": "after_any"}


class Dependencies(NamedTuple):
    fields: dict[str, object]
    # The arrays of `aftercorr`. Each job waits for their end, and then looks at the jobs of its own index.
    counterparts: list[int]


def parse(text: str, finder: Finder, name: str, *, is_array: bool) -> Dependencies:
    is_any_enough = "?" in text
    if is_any_enough and "," in text:
        raise LwjError(f"Job dependency problem: {quoted(text)} has both ? and a comma; use one of them")
    conditions, counterparts = [], []
    for kind, job_id in _items(text):
        verb = _VERBS.get(kind, "end")
        if job_id is None:
            parents = [job for job in finder.matching(Given(), [], None) if job.name == name]
        elif not (parents := finder.by_id(job_id)):
            raise LwjError(f"Job dependency problem: there is no job {job_id.text}; sacct lists the jobs")
        elif kind == _AFTERCORR and is_array and parents[0].array:
            if is_any_enough:
                raise unsupported("aftercorr with ?", "join the conditions with commas, for all to hold")
            verb = "end"
            counterparts.append(job_id.number)
        if parents:
            conditions.append((verb, IdSet(parent.ids for parent in parents)))
        elif is_any_enough:
            return Dependencies({}, [])
    return Dependencies(_fields(conditions, is_any_enough=is_any_enough), counterparts)


def _fields(conditions: list[tuple[str, IdSet]], *, is_any_enough: bool) -> dict[str, object]:
    fields: dict[str, object] = {"any_condition": True} if is_any_enough else {}
    plain = {} if is_any_enough else _FIELDS
    for wanted, field in plain.items():
        if spans := [span for verb, ids in conditions if verb == wanted for span in ids.ranges]:
            fields[field] = str(IdSet(spans))
    if others := [f"{verb}:{ids}" for verb, ids in conditions if verb not in plain]:
        fields["conditions"] = others
    return fields


def _items(text: str) -> Iterator[tuple[str, JobId | None]]:
    """Each id with its kind. `singleton` has none."""
    kind = "afterany"
    for item in filter(None, re.split("[,?]", text)):
        ids = item.split(":")
        if not re.match("[0-9]", item):
            kind = ids.pop(0).lower()
        if kind in ("afterburstbuffer", "expand"):
            raise unsupported(f"--dependency {kind}", f"use {_SINGLETON} or {', '.join(_VERBS)}")
        if kind == "after" and "+" in item:
            raise unsupported("a delay in --dependency", "leave it out, and sleep in the script")
        if not (kind in _VERBS if ids else kind == _SINGLETON):
            raise LwjError(f"Job dependency problem: {quoted(item)}; write one such as afterok:7")
        if not ids:
            yield kind, None
        yield from ((kind, JobId(each)) for each in ids if each != "0")

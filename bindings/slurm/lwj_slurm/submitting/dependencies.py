"""`--dependency`, as the fields `after` and `after_any`."""

import re
from typing import NamedTuple

from lwj.errors import LwjError, quoted
from lwj.idset import IdSet
from lwj_slurm.finding import Finder, JobId
from lwj_slurm.options import Given, unsupported

_KINDS = ("afterok", "afterany", "afternotok", "aftercorr")


class Dependencies(NamedTuple):
    fields: dict[str, str]
    # lwj has no gate for the other kinds. Such a job waits for its parents' end, and then tests these lines.
    conditions: list[str]


def parse(text: str, finder: Finder, name: str, *, is_array: bool) -> Dependencies:
    after: list[int] = []
    after_any: list[int] = []
    conditions = []
    for kind, ids in _items(text):
        if kind == "singleton":
            after_any += (job.id for job in finder.matching(Given(), [], None) if job.name == name)
        for job_id in ids:
            parents = finder.by_id(job_id)
            if not parents:
                raise LwjError(f"Job dependency problem: there is no job {job_id.text}; sacct lists the jobs")
            is_by_index = kind == "aftercorr" and is_array and parents[0].array
            if is_by_index:
                conditions.append(f"! {_has_failed(f'{job_id.number}_$SLURM_ARRAY_TASK_ID')}")
            elif kind == "afternotok":
                conditions.append(_has_failed(job_id.text))
            must_succeed = kind in ("afterok", "aftercorr") and not is_by_index
            (after if must_succeed else after_any).extend(parent.id for parent in parents)
    parents_by_field = {"after": after, "after_any": after_any}
    return Dependencies(
        {field: str(IdSet(ids)) for field, ids in parents_by_field.items() if ids}, conditions
    )


def _items(text: str) -> list[tuple[str, list[JobId]]]:
    if "?" in text:
        raise unsupported("? in --dependency", "join the conditions with commas, for all to hold")
    items, kind = [], "afterany"
    for item in filter(None, text.split(",")):
        ids = item.split(":")
        if not re.match("[0-9]", item):
            kind = ids.pop(0).lower()
        if kind in ("after", "afterburstbuffer", "expand"):
            raise unsupported(f"--dependency {kind}", f"use singleton or {', '.join(_KINDS)}")
        if not (kind in _KINDS if ids else kind == "singleton"):
            raise LwjError(f"Job dependency problem: {quoted(item)}; write one such as afterok:7")
        items.append((kind, [JobId(each) for each in ids if each != "0"]))
    return items


def _has_failed(job_id: str) -> str:
    return f'sacct -nXP -o State -j "{job_id}" | grep -qv COMPLETED'

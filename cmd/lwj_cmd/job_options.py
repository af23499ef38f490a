"""The job options as lwj's own commands take them. `wreckrun` and `flux` take them as wreck did."""

from __future__ import annotations

from lwj.errors import LwjError, quoted
from lwj.job.fields import JOB_OPTIONS, REQUEST_FIELDS, RESOURCES, SET_UP
from lwj.job.submitter import SKIP_ENV, build_request, find_folder
from lwj.kinds import Ids, Text, TextTable
from lwj.options import Option
from lwj_cmd import selection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from lwj_cmd.command import Given

_SLURM_PATTERNS = {"%j": "{{id}}", "%J": "{{id}}", "%A": "{{id}}", "%a": "{{index}}", "%t": "{{taskid}}"}
_PARENTS = ("after", "after_any")


class _OutputFile(Text):
    def parse(self, text: str) -> str:
        for pattern, ours in _SLURM_PATTERNS.items():
            if any(not rest[:1].isalnum() for rest in text.split(pattern)[1:]):
                raise LwjError(f"{pattern} in {quoted(text)} means something only to Slurm; write {ours}")
        return self.check(text)


class _Parents(Ids):
    """They stay as they were typed until `chosen` reads them, since only the instance knows `last`."""

    def parse(self, text: str) -> str:
        self.check(text.replace(selection.LAST, "1"))
        return text.strip("[]")

    def combine(self, earlier: str, later: str) -> str:
        return f"{earlier},{later}"


class _Variables(TextTable):
    wants = metavar = "NAME=VALUE"

    def parse(self, text: str) -> dict[str, str]:
        name, value = text.split("=", 1)
        return self.check({name: value})

    def combine(self, earlier: dict[str, str], later: dict[str, str]) -> dict[str, str]:
        return earlier | later


_CHANGES: dict[str, dict[str, Any]] = {
    # To Slurm, the letters of these are the time limit, the partition, and the nodes to exclude.
    **{name: {"letter": ""} for name in ("tasks_per_node", "postscript", "epilog")},
    **{name: {"kind": _OutputFile("FILE")} for name in ("output", "error")},
    **{name: {"kind": _Parents()} for name in _PARENTS},
}
FIELDS = tuple(
    field.replace(**_CHANGES[field.name]) if field.name in _CHANGES else field for field in JOB_OPTIONS
)

# `lwj start` has these names too. Slurm's --gpus is for the whole job, so they must leave no doubt.
_FOR_ONE_TASK = {"cores": REQUEST_FIELDS["cores_per_task"], "gpus": REQUEST_FIELDS["gpus_per_task"]}
ENV = Option(
    "env",
    "set a variable for the job; may be repeated",
    _Variables(),
    section=SET_UP,
    mistakes=("export", "env-file"),
)
CWD = Option(
    "cwd",
    "start the tasks in DIR, not in this folder",
    Text("DIR"),
    section=SET_UP,
    mistakes=("chdir", "D", "workdir", "dir"),
)
OPTIONS = (
    *FIELDS,
    *(
        Option(name, f"the same as -{field.letter}, for a job of one task", field.kind, section=RESOURCES)
        for name, field in _FOR_ONE_TASK.items()
    ),
    ENV,
    CWD,
    SKIP_ENV.replace(letter=""),
)


def request(given: Given, *, is_array: bool = False) -> dict[str, Any]:
    """The request for the job that a command line describes."""
    values = chosen(given)
    if not is_array and any("{{index}}" in value for value in values.get(ENV.name, {}).values()):
        raise LwjError("nothing fills in '{{index}}' in --env, for the job is in no array; add --array")
    return build_request(values, given.operands, values.get(ENV.name, {}))


def chosen(given: Given) -> dict[str, Any]:
    """The options' values, with all that depends on this moment and this folder worked out."""
    values = dict(given)
    for name in values.keys() & _PARENTS:
        values[name] = selection.ids_in(values[name], f"--{REQUEST_FIELDS[name].flag}")
    for name in values.keys() & _FOR_ONE_TASK:
        field = _FOR_ONE_TASK[name]
        if field.name in values:
            raise LwjError(f"--{name} and -{field.letter} say the same; leave one out")
        if any(values.get(count, 1) > 1 for count in ("ntasks", "nnodes", "tasks_per_node")):
            raise LwjError(
                f"--{name} is for a job of one task; say how many each task gets with -{field.letter}"
            )
        values[field.name] = values.pop(name)
    if CWD.name in values:
        folder, exists = find_folder(values[CWD.name])
        values |= {CWD.name: folder, "given_cwd": True}
        if not exists and values.keys().isdisjoint(_PARENTS):  # A parent may yet make it.
            values["missing_cwd"] = True
        values[ENV.name] = {"PWD": folder} | values.get(ENV.name, {})
    return values

"""The names that `-o` takes."""

from __future__ import annotations

from lwj.errors import LwjError, nearest, quoted
from lwj.kinds import Kind, Text
from lwj.options import NO_EFFECT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

OFF = ("0", "false", "no", "off")
ON = ("1", "true", "yes", "on")
ANY = ("*",)
_NO_EFFECT = (NO_EFFECT, ())

# Each name's help, and the values that it takes besides on and off.
SHELL_OPTIONS: dict[str, tuple[str, tuple[str, ...]]] = {
    "gpubind": (
        "per-task: a task sees only its own GPUs; off: leave the variables alone",
        ("per-task", "off"),
    ),
    "cpu-affinity": ("bind tasks to the job's cores, or per-task each to its own", ("per-task",)),
    "exit-on-error": ("end the job when its first task fails", ()),
    "torch": ("off: leave out RANK, WORLD_SIZE and PyTorch's other variables", ("off",)),
    "mpi": ("pmix for Open MPI 5, or openmpi for 4, if lwj cannot tell from the command", ANY),
    "no-filter-jobid": ("keep *_JOBID variables of the enclosing allocation", ()),
    "no-pmi-server": ("serve no PMI", ()),
    "pmi-server": ("serve PMI to a job of one task too", ()),
    "trace-pmi-server": ("log each PMI line", ()),
    "stop-children-in-exec": ("start tasks stopped, for a debugger", ()),
    "kz": _NO_EFFECT,
    "nokz": _NO_EFFECT,
    "commit-on-task-exit": _NO_EFFECT,
    "stdio-delay-commit": _NO_EFFECT,
    "stdio-commit-on-open": _NO_EFFECT,
    "stdio-commit-on-close": _NO_EFFECT,
}


class ShellOptions(Kind):
    """A table from name to true, false, or one of that name's values."""

    wants = "NAME or NAME=VALUE, joined by commas"
    metavar = "NAME[=VALUE],..."
    json_types = ("object", "string")

    def check(self, value: object) -> dict[str, bool | str]:
        if isinstance(value, str):
            items = (item.partition("=") for item in value.split(",") if item)
            value = {name: text if equals else True for name, equals, text in items}
        if not isinstance(value, dict):
            raise ValueError
        return {name: _check(name, setting) for name, setting in value.items()}

    def combine(self, earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
        return earlier | later


def _check(name: str, value: object) -> bool | str:
    if name not in SHELL_OPTIONS:
        # To Slurm and LSF, -o is the output file.
        otherwise = f"for an output file, use -O; the names for -o are {', '.join(SHELL_OPTIONS)}"
        is_path = "." in str(name) or "/" in str(name)
        remedy = "for an output file, use -O" if is_path else nearest(str(name), SHELL_OPTIONS, otherwise)
        raise LwjError(f"unknown -o option {quoted(name)}; {remedy}")
    _, values = SHELL_OPTIONS[name]
    if value in values:
        return str(value)
    if (word := str(value).lower()) in ON + OFF:
        return word in ON
    if values is ANY:
        return Text().check(value)
    raise LwjError(f"-o {name} takes {', '.join((*values, 'yes'))} or no, not {quoted(value)}")

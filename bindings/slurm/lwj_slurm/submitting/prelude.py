"""The lines of sh that set a batch script up and then become it.

They are sh because a Python process would cost each job of an array ten times as much. The script writes its
files itself, as under Slurm, so that its stdout and its stderr stay in order.
"""

import os
import shlex
from collections.abc import Iterable, Mapping

from lwj_slurm import patterns
from lwj_slurm.jobs import BATCH, user
from lwj_slurm.options import Given

_VARIABLES = {"j": "SLURM_JOB_ID", "J": "SLURM_JOB_ID", "A": "SLURM_JOB_ID", "N": "SLURMD_NODENAME"}
_ARRAY_VARIABLES = {"A": "SLURM_ARRAY_JOB_ID", "a": "SLURM_ARRAY_TASK_ID"}
_TEMPLATES = {
    "SLURM_JOB_ID": "{{id}}",
    "SLURM_ARRAY_JOB_ID": "{{array}}",
    "SLURM_ARRAY_TASK_ID": "{{index}}",
}


class Files:
    """A batch job's standard streams."""

    def __init__(self, given: Given, folder: str, name: str, *, is_array: bool) -> None:
        self._folder = folder
        self._is_array = is_array
        self._variables = _VARIABLES | (_ARRAY_VARIABLES if is_array else {})
        self._known = {"a": patterns.NO_INDEX, "s": BATCH, "t": 0, "n": 0, "x": name, "u": user()}
        self._appends = given.read("open-mode", is_append_mode)
        named = {option: given.get(option, "") for option in ("input", "output", "error")}
        chosen = {option: os.devnull if name.lower() == "none" else name for option, name in named.items()}
        self._input = chosen["input"]
        self._output = chosen["output"] or patterns.default(is_array=is_array)
        self._error = chosen["error"] or self._output

    def redirections(self) -> list[str]:
        lines = self._open("1", self._output)
        lines += ["exec 2>&1"] if self._error == self._output else self._open("2", self._error)
        return lines + ([f"exec <{self._word(self._input)}"] if self._input else [])

    def for_notes(self) -> dict[str, object]:
        """The fields with which lwj adds to the error file why it ended the job, if it can name that file."""
        unknown = "\0"

        def field(letter: str, width: int) -> str:
            if letter not in self._variables:
                return text(patterns.padded(self._known[letter], width))
            return unknown if width else _TEMPLATES.get(self._variables[letter], unknown)

        def text(plain: str) -> str:
            return unknown if "{" in plain else plain

        name = patterns.render(self._error, text, field)
        is_shared = self._is_array and "{{id}}" not in name and "{{index}}" not in name
        if unknown in name or is_shared or name.startswith(("/dev/", "kvs:")):
            return {}
        return {"error": name, "append_output": True}

    def _open(self, descriptor: str, pattern: str) -> list[str]:
        return [
            f"lwj_file={self._word(pattern)}",
            '[ -d "${lwj_file%/*}/" ] || mkdir -p "${lwj_file%/*}"',
            *([] if self._appends else [': >"$lwj_file"']),
            f'exec {descriptor}>>"$lwj_file"',
        ]

    def _word(self, pattern: str) -> str:
        def field(letter: str, width: int) -> str:
            if letter not in self._variables:
                return quote(patterns.padded(self._known[letter], width))
            value = f'"${self._variables[letter]}"'
            return f'"$(printf %0{width}d {value})"' if width else value

        folder = "" if pattern.startswith("/") else quote(os.path.join(self._folder, ""))
        return folder + patterns.render(pattern, lambda plain: plain and quote(plain), field)


def is_append_mode(text: str) -> bool:
    if text.lower()[:1] not in ("a", "t"):
        raise ValueError("append or truncate")
    return text.lower().startswith("a")


def quote(text: str) -> str:
    """For sh, and for lwj, which would fill in a `{{index}}`."""
    return shlex.quote(text).replace("{", "{''")


def _cancel_if_counterpart_failed(array: int) -> str:
    has_failed = f'sacct -nXP -o State -j "{array}_$SLURM_ARRAY_TASK_ID" | grep -qv COMPLETED'
    reason = f'"job {array}_$SLURM_ARRAY_TASK_ID did not succeed"'
    cancel = f'scancel --reason {reason} "${{SLURM_ARRAY_JOB_ID}}_$SLURM_ARRAY_TASK_ID"'
    return f"if {has_failed}; then {cancel}; exit 1; fi"


def command(
    interpreter: list[str],
    arguments: list[str],
    counterparts: Iterable[int],
    files: Files | None,
    environ: Mapping[str, str],
) -> list[str]:
    lines = [
        '[ "$SLURM_NODEID" = 0 ] || exit 0',
        *map(_cancel_if_counterpart_failed, counterparts),
        '[ "$LWJ_ATTEMPT" = 1 ] || export SLURM_RESTART_COUNT=$((LWJ_ATTEMPT - 1))',
        'export SLURM_TASK_PID=$$ TMPDIR="${TMPDIR:-/tmp}"',
        *(files.redirections() if files else ()),
        " ".join(["exec", *map(quote, interpreter), '"$LWJ_SCRIPT"', *map(quote, arguments)]),
    ]
    # dash would drop the functions that bash has exported, such as `module`. With -p, bash passes them on.
    shell = ["/bin/sh"] if all(map(str.isidentifier, environ)) else ["/bin/bash", "-p"]
    return [*shell, "-c", "\n".join(lines)]

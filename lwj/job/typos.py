"""Refusing a request that would run, but not as its author meant.

Clients check what was typed. Wreck's commands do not, for wreck took all of it, and a job that has been
stored is never judged again.
"""

from __future__ import annotations

import os

from lwj.client import locate, look_up
from lwj.errors import LwjError, nearest, quoted
from lwj.job import directives
from lwj.job.templates import names_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

_IN_FILE_NAMES = ("id", "taskid", "cmd", "index")
_TAKEN_FOR_INDEX = ("i", "idx", "ind", "id", "jobid", "taskid", "arrayid", "arrayidx", "arrayindex")
_MOST_PROGRAMS = 100  # Each costs a look at the file system, and a list may name millions.


def check(
    request: Mapping[str, Any],
    *,
    is_array: bool = False,
    lines: Sequence[str] = (),
    parameters: Sequence[str] = (),
    uri: str | None = None,
) -> None:
    """`lines` are the commands of `--each`. `uri` names the instance, if `FLUX_URI` does not."""
    for field in ("name", "output", "error"):
        check_placeholders(field, request.get(field) or "", is_array=is_array, parameters=parameters)
    cmdline = request.get("cmdline") or []
    if "grid" in request:
        _check_grid(request)
    if is_array:
        _check_commands(lines or [" ".join(cmdline)], parameters)
    programs = {word for line in lines[:_MOST_PROGRAMS] for word in line.split(maxsplit=1)[:1]}
    search_path = request.get("environ", {}).get("PATH", os.defpath)
    check_programs(sorted(programs) or cmdline[:1], request.get("cwd", "."), search_path, uri)


def check_programs(programs: Sequence[str], folder: str, search_path: str, uri: str | None = None) -> None:
    """They are files of the instance's host."""
    if programs and (host := locate(uri)[0]):
        look_up(host, "programs", programs=programs, folder=folder, search_path=search_path)
        return
    for program in programs:
        directives.check_program(program, folder, search_path)


def check_placeholders(field: str, text: str, *, is_array: bool, parameters: Sequence[str] = ()) -> None:
    """Refuse any `{{name}}` that nothing will fill in. `field` is `name`, `output` or `error`."""
    known = (*_IN_FILE_NAMES, *parameters)
    for name in names_in(text):
        if field == "name":
            remedy = "a job's name is taken as it stands, so leave that out"
        elif name not in known:
            remedy = f"use one of {', '.join(map(_braced, known))}"
        elif name == "index" and not is_array:
            remedy = "the job is in no array, so use {{id}}"
        else:
            continue
        raise LwjError(f"nothing fills in {quoted(_braced(name))} in --{field}; {remedy}")
    if field != "name":
        _check_braces(text, known)


def _check_grid(request: Mapping[str, Any]) -> None:
    """Each placeholder must have its parameter, and each parameter must reach the job."""
    grid = request["grid"]
    command = " ".join(request.get("cmdline", ()))
    given = " ".join(request["environ"][name] for name in request.get("given_variables", ()))
    for place, text in ("the command", _own_part(command)), ("--env", given):
        for name in names_in(text):
            if name.isidentifier() and name not in grid and name != "index":
                remedy = nearest(
                    name, grid, f"add --grid {name}=VALUES, or use a script if the program needs it"
                )
                raise LwjError(f"nothing fills in {quoted(_braced(name))} in {place}; {remedy}")
    variables = (request["environ"][name] for name in request.get("templated_variables", ()))
    texts = (command, request.get("output", ""), request.get("error", ""), *variables)
    used = {name for text in texts for name in names_in(text)}
    for name in grid:
        if name not in used:
            _check_braces(command, [name])
            remedy = f"write '{_braced(name)}' in the command, or in --env, -O or -E"
            raise LwjError(f"nothing uses the parameter {quoted(name)}; {remedy}")


def _check_commands(commands: Sequence[str], parameters: Sequence[str]) -> None:
    """Other programs have double braces too, so only what looks like ours is refused."""
    names: set[str] = set()
    for command in commands:
        if "{" in command and "{" in (rest := command.replace("{{index}}", "")):
            own = _own_part(rest)
            names.update(names_in(own))
            _check_braces(own, ["index"])
    if name := next(filter(_means_index, sorted(names.difference(parameters))), None):
        cause = f"nothing fills in {quoted(_braced(name))} in the command"
        raise LwjError(f"{cause}; write {{{{index}}}}, or use a script if the program needs it as it stands")


def _own_part(command: str) -> str:
    """What follows one of our own commands is for that to fill in."""
    return command.partition("lwj ")[0].partition("wreckrun ")[0]


def _check_braces(text: str, names: Sequence[str]) -> None:
    for name in names:
        rest = text.replace(_braced(name), "")
        for typed in (_braced(name)[1:], _braced(name)[:-1]):
            if typed in rest:
                raise LwjError(f"{quoted(typed)} lacks a brace; write {_braced(name)}")


def _means_index(name: str) -> bool:
    from difflib import get_close_matches

    word = name.strip().lower().replace("_", "").replace("-", "")
    return word in _TAKEN_FOR_INDEX or (
        word.isalnum() and bool(get_close_matches(word, ["index"], cutoff=0.8))
    )


def _braced(name: str) -> str:
    return "{{" + name + "}}"

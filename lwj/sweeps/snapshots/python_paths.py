"""Editable installs, through which a job's Python would import the checkout and not the snapshot.

Each Python that the job may run is asked where its imports lead. Those places are put on `PYTHONPATH` in
their frozen form, and it is asked again, to be sure.
"""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from lwj.errors import LwjError, quoted
from lwj.job import templates
from lwj.places import DEFAULT_PATH
from lwj.sweeps.snapshots.redirects import Redirects
from lwj.sweeps.snapshots.scan import Project

_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
_IGNORING_PYTHONPATH = re.compile(r"-[bBdiOqsSuvP]*[EI][A-Za-z]*")
_PROBE_SECONDS = 120


def frozen_path(
    project: Project,
    redirects: Redirects,
    cwd: str,
    commands: Sequence[list[str]],
    environ: Mapping[str, str],
) -> str | None:
    """The `PYTHONPATH` that the job needs, if its own will not do. Raises `LwjError` if none would."""
    entries = [entry for entry in [environ.get("PYTHONPATH")] if entry]
    words = [word for command in commands for word in _words(command)]
    is_needed = False
    for python in _pythons(project, cwd, words, environ.get("PATH", DEFAULT_PATH)):
        found = _probe(python, environ)
        homes = [os.path.dirname(place) for place in _in_project(project, found["modules"].values())]
        folders = dict.fromkeys([*_in_project(project, found["path"]), *homes])
        if not folders:
            continue
        is_needed = True
        entries += map(redirects.inside, folders)
        redirected = _probe(python, {**environ, "PYTHONPATH": os.pathsep.join(entries)})
        for name, place in redirected["modules"].items():
            if _in_project(project, [place]):
                cause = (
                    f"{quoted(python)} would still import {name} from {quoted(place)}, which is not frozen"
                )
                raise LwjError(f"{cause}; uninstall that editable install, and set PYTHONPATH instead")
    for program, option in pairwise(words if is_needed else ()):
        if _PYTHON.fullmatch(os.path.basename(program)) and _IGNORING_PYTHONPATH.fullmatch(option):
            cause = (
                f"with {option}, Python would import the checkout's editable install, and not the snapshot"
            )
            raise LwjError(f"{cause}; leave that out")
    return os.pathsep.join(dict.fromkeys(entries)) if is_needed else None


def _words(command: list[str]) -> Iterator[str]:
    for place, word in enumerate(command):
        yield from word.split() if templates.is_script(command, place) else [word]


def _pythons(project: Project, cwd: str, words: list[str], search_path: str) -> list[str]:
    """One of each environment: those that are named, the program's own, and those that scripts would find."""

    def find(name: str) -> str | None:
        return shutil.which(os.path.join(cwd, name) if "/" in name else name, path=search_path)

    names = [*words, "python", "python3", f"{project.root}/.venv/bin/python"]
    with suppress(OSError), open((words and find(words[0])) or os.devnull, "rb") as program:
        names += os.fsdecode(program.readline(512)).removeprefix("#!").split()
    found = filter(
        None, (find(name) for name in dict.fromkeys(names) if _PYTHON.fullmatch(os.path.basename(name)))
    )
    return list({(os.path.dirname(python), os.path.realpath(python)): python for python in found}.values())


def _probe(python: str, environ: Mapping[str, str]) -> dict[str, Any]:
    source = Path(__file__).with_name("python_probe.py").read_text()
    without_safe_path = {name: value for name, value in environ.items() if name != "PYTHONSAFEPATH"}
    try:
        printed = subprocess.check_output(
            [python, "-B", "-c", source],
            cwd="/",
            env=without_safe_path,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_PROBE_SECONDS,
        )
        return dict(json.loads(printed.splitlines()[-1]))
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        # Such as Python 2 beside the one that the job uses.
        return {"path": [], "modules": {}}


def _in_project(project: Project, places: Iterable[str | None]) -> list[str]:
    real = (os.path.realpath(place) for place in places if place and os.path.isabs(place))
    return [place for place in real if project.is_frozen(place)]

"""Editable installs, through which a job's Python would import the checkout and not the snapshot.

Each Python that the job may run is asked where its imports lead. Those places are put on `PYTHONPATH` in
their frozen form, and it is asked again, to be sure.
"""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from lwj.errors import LwjError, quoted
from lwj.places import DEFAULT_PATH
from lwj.sweeps.provenance import expanded
from lwj.sweeps.snapshots.redirects import Redirects
from lwj.sweeps.snapshots.scan import Project

_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
_IGNORING_PYTHONPATH = re.compile(r"-[bBdiOqsSuvP]*[EI][A-Za-z]*")
_PROBE_SECONDS = 120
_MOST_PROGRAMS = 1000


def frozen_path(
    project: Project, redirects: Redirects, start: str, words: list[str], environ: Mapping[str, str]
) -> str | None:
    """The `PYTHONPATH` that the job needs, if its own will not do. Raises `LwjError` if none would.

    `words` are those of all the job's scripts, which run in the snapshot's folder `start`.
    """
    own, needed = [entry for entry in [environ.get("PYTHONPATH")] if entry], list[str]()
    for python in _pythons(project, start, words, environ):
        found = _probe(python, environ)
        homes = [os.path.dirname(place) for place in _in_project(project, found["modules"].values())]
        if not (folders := [*_in_project(project, found["path"]), *homes]):
            continue
        needed += map(redirects.inside, folders)
        redirected = _probe(python, {**environ, "PYTHONPATH": os.pathsep.join(own + needed)})
        for name, place in redirected["modules"].items():
            if _in_project(project, [place]):
                cause = (
                    f"{quoted(python)} would still import {name} from {quoted(place)}, which is not frozen"
                )
                raise LwjError(f"{cause}; uninstall that editable install, and set PYTHONPATH instead")
    if not needed:
        return None
    _refuse_losing(needed, start, words, environ)
    return os.pathsep.join(dict.fromkeys(own + needed))


def _refuse_losing(needed: list[str], start: str, words: list[str], environ: Mapping[str, str]) -> None:
    """Refuse what would keep these entries of `PYTHONPATH` from Python."""
    harm = "Python would import the checkout's editable install, and not the snapshot"
    for place, word in enumerate(words):
        if _PYTHON.fullmatch(os.path.basename(word)):
            options = takewhile(lambda each: each.startswith("-"), words[place + 1 :])
            for option in filter(_IGNORING_PYTHONPATH.fullmatch, options):
                raise LwjError(f"with {option}, {harm}; leave that out")
        name, equals, value = word.partition("=")
        if name == "PYTHONPATH" and equals and name not in value:
            entries = (os.path.join(start, expanded(entry, environ)) for entry in value.split(os.pathsep))
            if not set(needed) <= set(map(os.path.normpath, entries)):
                raise LwjError(f"with {quoted(word)}, {harm}; add :$PYTHONPATH to it, or set it with --env")


def _pythons(project: Project, start: str, words: list[str], environ: Mapping[str, str]) -> list[str]:
    """One of each environment: those that are named or activated, and those that programs would use."""

    def find(name: str) -> str | None:
        search_path = environ.get("PATH", DEFAULT_PATH)
        return shutil.which(os.path.join(start, name) if "/" in name else name, path=search_path)

    named = [expanded(word, environ) for word in dict.fromkeys(words)]
    names = [*named, "python", "python3", f"{project.root}/.venv/bin/python"]
    names += (f"{os.path.dirname(name) or '.'}/python" for name in named if name.endswith("/activate"))
    names += (f"{prefix}/bin/python" for prefix in _conda_environments(words, environ))
    for path in filter(None, map(find, named[:_MOST_PROGRAMS])):
        with suppress(OSError), open(path, "rb") as program:
            if (line := program.readline(512)).startswith(b"#!"):
                names += os.fsdecode(line[2:]).split()
    found = filter(
        None, (find(name) for name in dict.fromkeys(names) if _PYTHON.fullmatch(os.path.basename(name)))
    )
    return list({(os.path.dirname(python), os.path.realpath(python)): python for python in found}.values())


def _conda_environments(words: list[str], environ: Mapping[str, str]) -> list[str]:
    """Those of `conda activate NAME` and `conda run -n NAME`."""
    names = {name for before, name in pairwise(words) if before in ("activate", "-n", "--name")}
    with suppress(OSError, ValueError):
        known = Path(expanded("~/.conda/environments.txt", environ)).read_text().splitlines()
        return [prefix for prefix in known if not names.isdisjoint((prefix, os.path.basename(prefix)))]
    return []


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

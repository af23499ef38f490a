"""From keywords to a submission."""

import os
import sys
import traceback
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, overload

from lwj.api.connections import borrowed
from lwj.api.job import Job, JobArray, current_uri
from lwj.client import Client
from lwj.errors import LwjError, nearest, quoted
from lwj.idset import IdSet
from lwj.job import submitter, views
from lwj.job.fields import BY_KEY, JOB_OPTIONS
from lwj.job.keywords import JOB_KEYWORDS
from lwj.sweeps import submission as sweeps

Command = Sequence[str | os.PathLike[str]]

_KEYWORDS = (*JOB_KEYWORDS, *sweeps.OPTIONS)
# Keywords that the command line, or the standard library, leads people to try.
_EXPECTED = {
    "each": "give the commands as points",
    "env": "use environ",
    "wait": "call wait() on the job",
    "max_workers": "that is for lwj.Executor, and max_running limits an array",
}


@overload
def submit(command: Command, /, *, array: str | Sequence[int], **options: object) -> JobArray: ...  # type: ignore[overload-overlap]
@overload
def submit(command: Command, /, *, grid: Mapping[str, object], **options: object) -> JobArray: ...  # type: ignore[overload-overlap]
@overload
def submit(command: Command, /, *, points: Sequence[Mapping[str, Any]], **options: object) -> JobArray: ...  # type: ignore[overload-overlap]
@overload
def submit(command: Command, /, **options: object) -> Job: ...
def submit(command: Command, /, **options: object) -> Job | JobArray:
    """Queue a command, given as a list of words, and return its `Job`. Raises `LwjError` if it is refused.

    The keywords are the long options of `lwj submit`, with underscores. Give a size as text with its unit, or
    as a number of bytes. The job gets your folder and environment, unless you pass `cwd` or `environ`. A
    relative `cwd` starts from your folder.

    Each of three keywords makes an array, and then the result is a `JobArray`. `array` gives indexes, as in
    `range(10)` or `"0-99%4"`. `grid` maps names to their values, and makes a job for each combination.
    `points` lists the jobs one by one, each as `{"params": {...}}`, with a `"cmdline"` if it has its own.
    """
    if isinstance(command, str | bytes):
        raise LwjError(f"the command {quoted(command)} is one string; give a list, such as ['sh', '-c', ...]")
    planned = plan(command, options, current_uri())
    with borrowed() as client:
        ids = send(client, planned)
    return JobArray(ids) if planned.size else Job(ids[0])


def check_keywords(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise LwjError(f"there is no job option {quoted(name)}; {_remedy(name, known)}")


def plan(command: Sequence[object], options: Mapping[str, object], uri: str) -> sweeps.Plan:
    check_keywords(options, _KEYWORDS)
    rest, sweep = sweeps.split({name: _plain(value) for name, value in options.items()})
    cmdline = BY_KEY["cmdline"].check(_plain(command))
    given = views.check_request(rest)
    if "cwd" in given:
        given["given_cwd"] = True
    if "environ" in given:
        given["given_variables"] = _given_names(given["environ"])
    request = submitter.build_request(given, cmdline, uri=uri)
    return sweeps.resolve({**request, "awaited": True}, sweep, uri)


def send(client: Client, planned: sweeps.Plan) -> range:
    reply = planned.submit(client)
    for warning in reply["warnings"]:
        warnings.warn(warning, stacklevel=_frames_to_user())
    return range(reply["first"], reply["last"] + 1)


def _given_names(environ: Mapping[str, str]) -> list[str]:
    """A copy of the caller's environment gives a pod only what was changed in it."""
    changed = [name for name, value in environ.items() if os.environ.get(name) != value]
    is_copy = len(environ) - len(changed) > len(os.environ) / 2
    return changed if is_copy else list(environ)


def _frames_to_user() -> int:
    names = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return next((level for level, name in enumerate(names, 1) if not name.startswith("lwj.")), 1)


def _remedy(name: str, known: Collection[str]) -> str:
    if meant := next((field.name for field in JOB_OPTIONS if name in field.mistakes), None):
        return f"use {meant}"
    if name in _KEYWORDS:
        return "only lwj.submit takes that"
    return _EXPECTED.get(name) or nearest(name, known, "lwj submit --help lists them")


def _plain(value: object) -> object:
    """Paths and jobs stand for their text and their ids, and NumPy's values for Python's."""
    if isinstance(value, Job):
        return value.id
    if isinstance(value, JobArray):
        return str(IdSet([value.ids]))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {name: _plain(member) for name, member in value.items()}
    if not isinstance(value, list | tuple):
        return value.tolist() if hasattr(value, "tolist") else value
    if any(isinstance(member, JobArray) for member in value):
        return ",".join(str(_plain(member)) for member in value)
    return list(map(_plain, value))

"""Making a submission's snapshot, on the instance's host."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from lwj.errors import LwjError, quoted
from lwj.places import DEFAULT_PATH
from lwj.sweeps import provenance
from lwj.sweeps.git import is_within
from lwj.sweeps.snapshots import python_paths, scan, shell_scripts, store
from lwj.sweeps.snapshots.redirects import Redirects

Body = dict[str, Any]
# Other variables are redirected only if they were set for the job. HOME, for one, must stay.
_SEARCH_PATHS = ("PYTHONPATH", "PATH", "LD_LIBRARY_PATH", "PERL5LIB", "JULIA_PROJECT", "R_LIBS", "NODE_PATH")


def freeze(request: Body, how: Body, commands: list[list[str]]) -> tuple[Body, Body]:
    """Returns the request and `how` as they apply to the new snapshot. `commands` are the first few."""
    if request.get("missing_cwd"):
        raise LwjError(f"there is no folder {quoted(request['cwd'])} to freeze; give --cwd another")
    try:
        return _freeze(request, how, commands)
    except OSError as error:
        cause = f"cannot make a snapshot: {quoted(error.filename or store.root())}: {error.strerror}"
        remedy = f"have git ignore what is no code, or set {store.ROOT_VARIABLE} to a folder with room"
        raise LwjError(f"{cause}; {remedy}", error.errno or 0) from None


def discard(folder: str) -> None:
    """Remove the snapshot of a submission that has not come about."""
    store.purge([folder], force=True)


def _freeze(request: Body, how: Body, commands: list[list[str]]) -> tuple[Body, Body]:
    cwd, environ = os.path.realpath(request["cwd"]), request.get("environ", {})
    project = scan.scan(cwd, environ.get("PATH", DEFAULT_PATH), store.root())
    folder = store.new_folder(project.root)
    # Those that are redirected as variables may stay so in the command.
    given = set(request.get("given_variables", ()))
    inherited = {name: environ[name] for name in environ.keys() - given - set(_SEARCH_PATHS)}
    redirects = Redirects(project, cwd, folder, inherited)
    _refuse_paths_in_params(request, how, redirects)
    links = {path: os.path.join(project.root, path) for path in project.linked}
    links |= {path: redirects.symlink(path, target) for path, target in project.symlinks.items()}
    store.create(folder, os.path.relpath(cwd, project.root), project.folders, _read(project), links)
    start = redirects.inside(cwd)
    redirected = list(map(redirects.command, commands))
    try:
        environ = _environ(environ, given, redirects) | {"PWD": start}
        scripts = shell_scripts.scripts_of(redirected, project, start, folder)
        for script in scripts:
            shell_scripts.refuse_stray_paths(script, project, start, folder, environ)
        words = [word for script in scripts for word in script.words]
        if python_path := python_paths.frozen_path(project, redirects, start, words, environ):
            environ["PYTHONPATH"] = python_path
    except BaseException:
        discard(folder)
        raise
    request = _with_command(request, redirects) | _git_fields(
        project, cwd, commands, request.get("environ", {})
    )
    request |= {"snapshot": folder, "submit_dir": request["cwd"], "cwd": start, "environ": environ}
    if files := _unfrozen_files(folder, start, redirected, environ):
        request["code_files"] = files
    if "lines" in how:
        how = how | {"lines": list(map(redirects.text, how["lines"]))}
    if "points" in how:
        how = how | {"points": [_with_command(point, redirects) for point in how["points"]]}
    return request, how


def _read(project: scan.Project) -> Iterator[tuple[store.File, bytes]]:
    committed = project.committed_files()
    for path in project.files:
        file = Path(project.root, path)
        try:
            data, is_executable = file.read_bytes(), bool(file.stat().st_mode & 0o100)
        except FileNotFoundError:  # Such as an editor's temporary file.
            continue
        yield store.File(path, len(data), store.digest(data), is_executable, path in committed), data


def _with_command(fields: Body, redirects: Redirects) -> Body:
    return fields | ({"cmdline": redirects.command(fields["cmdline"])} if "cmdline" in fields else {})


def _environ(environ: dict[str, str], given: Collection[str], redirects: Redirects) -> dict[str, str]:
    redirected = dict(environ)
    for name, value in environ.items():
        if name in _SEARCH_PATHS:
            redirected[name] = os.pathsep.join(map(redirects.path, value.split(os.pathsep)))
        elif name in given:
            redirected[name] = redirects.word(value)
    return redirected


def _git_fields(project: scan.Project, cwd: str, commands: list[list[str]], environ: dict[str, str]) -> Body:
    if not (status := project.status):
        return {}
    is_dirty = status.is_dirty(cwd, provenance.files_of(cwd, commands, environ))
    return {"checkout": project.root, "git_commit": status.commit, "git_dirty": is_dirty}


def _unfrozen_files(
    folder: str, start: str, commands: list[list[str]], environ: dict[str, str]
) -> dict[str, str]:
    """What lies behind a link, or outside the project, can still change."""
    return {
        name: mark
        for name, mark in provenance.files_of(start, commands, environ).items()
        if not is_within(os.path.realpath(os.path.join(start, name)), folder)
    }


def _refuse_paths_in_params(request: Body, how: Body, redirects: Redirects) -> None:
    """A value stays the text that was typed, so it cannot be redirected."""
    axes = {name: axis for name, axis in request.get("grid", {}).items() if isinstance(axis, list)}
    pairs = [(name, value) for name in axes for value in axes[name]]
    pairs += [
        pair
        for point in how.get("points", ())
        if "cmdline" not in point
        for pair in point.get("params", {}).items()
    ]
    for name, value in pairs:
        if isinstance(value, str) and redirects.word(value) != value:
            remedy = "write a path in the project as a relative one, and any other as an absolute one"
            raise LwjError(
                f"from the snapshot, {quoted(f'{name}={value}')} would lead to the wrong file; {remedy}"
            )

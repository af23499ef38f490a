"""Making a submission's snapshot, on the instance's host."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lwj.errors import LwjError, quoted
from lwj.job import params
from lwj.places import DEFAULT_PATH
from lwj.sweeps import provenance
from lwj.sweeps.snapshots import python_paths, scan, store
from lwj.sweeps.snapshots.redirects import Redirects

Body = dict[str, Any]
# Other variables are redirected only if they were set for the job. HOME, for one, must stay.
_SEARCH_PATHS = ("PYTHONPATH", "PATH", "LD_LIBRARY_PATH", "PERL5LIB", "JULIA_PROJECT", "R_LIBS", "NODE_PATH")


def freeze(request: Body, how: Body, commands: list[list[str]]) -> tuple[Body, Body]:
    """Returns the request and `how` as they apply to the new snapshot. `commands` are the first few."""
    cwd, environ = os.path.realpath(request["cwd"]), request.get("environ", {})
    project = scan.scan(cwd, environ.get("PATH", DEFAULT_PATH), store.root())
    folder = store.new_folder(project.root)
    redirects = Redirects(project, cwd, folder)
    _refuse_paths_in_params(request, how, redirects)
    links = {path: os.path.join(project.root, path) for path in project.linked}
    links |= {path: redirects.symlink(path, target) for path, target in project.symlinks.items()}
    try:
        store.create(folder, os.path.relpath(cwd, project.root), project.folders, _read(project), links)
    except OSError as error:
        cause = f"cannot make a snapshot: {quoted(error.filename or store.root())}: {error.strerror}"
        raise LwjError(
            f"{cause}; ignore that file in git, or see to {store.ROOT_VARIABLE}", error.errno or 0
        ) from None
    try:
        environ = _environ(environ, redirects) | {"PWD": redirects.inside(cwd)}
        if python_path := python_paths.frozen_path(project, redirects, cwd, commands, environ):
            environ["PYTHONPATH"] = python_path
    except BaseException:
        discard(folder)
        raise
    frozen = {
        "snapshot": folder,
        "submit_dir": request["cwd"],
        "cwd": redirects.inside(cwd),
        "environ": environ,
    }
    request = _with_command(request, redirects) | frozen | _provenance(project, cwd, commands)
    if "lines" in how:
        how = how | {"lines": list(map(redirects.text, how["lines"]))}
    if "points" in how:
        how = how | {"points": [_with_command(point, redirects) for point in how["points"]]}
    return request, how


def discard(folder: str) -> None:
    """Remove the snapshot of a submission that has not come about."""
    store.purge([folder], force=True)


def _read(project: scan.Project) -> Iterator[tuple[str, bytes, bool]]:
    for path in project.files:
        file = Path(project.root, path)
        try:
            yield path, file.read_bytes(), bool(file.stat().st_mode & 0o100)
        except FileNotFoundError:  # Such as an editor's temporary file.
            continue


def _with_command(fields: Body, redirects: Redirects) -> Body:
    return fields | ({"cmdline": redirects.command(fields["cmdline"])} if "cmdline" in fields else {})


def _environ(environ: dict[str, str], redirects: Redirects) -> dict[str, str]:
    redirected = dict(environ)
    for name, value in environ.items():
        if name in _SEARCH_PATHS:
            redirected[name] = os.pathsep.join(map(redirects.path, value.split(os.pathsep)))
        elif value != os.environ.get(name):
            redirected[name] = redirects.word(value)
    return redirected


def _provenance(project: scan.Project, cwd: str, commands: list[list[str]]) -> Body:
    files = provenance.files_of(cwd, commands)
    # Only what lies behind a link, or outside, can still change.
    live = {
        name: mark
        for name, mark in files.items()
        if not project.is_frozen(os.path.realpath(os.path.join(cwd, name)))
    }
    fields: Body = {"code_files": live} if live else {}
    if status := project.status:
        fields |= {
            "checkout": project.root,
            "git_commit": status.commit,
            "git_dirty": status.is_dirty(cwd, files),
        }
    return fields


def _refuse_paths_in_params(request: Body, how: Body, redirects: Redirects) -> None:
    """A value stays the text that was typed, so it cannot be redirected."""
    axes = {name: axis for name, axis in request.get("grid", {}).items() if isinstance(axis, list)}
    pairs = [(name, value) for name in axes for value in params.values_of(axes[name])]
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

"""Sorting a project's files into code, which is frozen, and the rest, to which a snapshot only links."""

import heapq
import os
from dataclasses import dataclass, field
from errno import EFBIG
from pathlib import Path

from lwj import limits, places
from lwj.errors import LwjError, quoted
from lwj.sweeps.git import Git, GitStatus, checkout_around, is_within
from lwj.units import format_size

BYTECODE = "__pycache__"
_GIT_SECONDS = 300
_LARGEST_NAMED = 5
_PLACEHOLDERS = {".gitkeep", ".keep", ".gitignore", "README.md"}


@dataclass
class Project:
    """Its paths count from `root`."""

    root: str
    status: GitStatus | None  # None outside git.
    snapshots_root: str  # It may lie in the project, and be made only now.
    files: dict[str, int] = field(default_factory=dict)  # With their sizes.
    folders: list[str] = field(default_factory=list)  # Each after the one that holds it.
    linked: set[str] = field(default_factory=set)
    symlinks: dict[str, str] = field(default_factory=dict)  # The project's own, with their targets.

    def is_frozen(self, path: str) -> bool:
        """Whether an absolute path lies in the project, and not behind one of the links."""
        if not is_within(path, self.root) or is_within(path, self.snapshots_root):
            return False
        parts = os.path.relpath(path, self.root).split("/")
        return not any("/".join(parts[: count + 1]) in self.linked for count in range(len(parts)))

    def committed_files(self) -> set[str]:
        """Those that are as in the commit."""
        if not self.status:
            return set()
        others = {Path(path) for path in (*self.status.edited, *self.status.untracked)}
        paths = ((name, Path(self.root, name)) for name in self.files)
        return {name for name, path in paths if path not in others and others.isdisjoint(path.parents)}


def scan(cwd: str, search_path: str, snapshots_root: str) -> Project:
    """The checkout around `cwd`, else that folder itself. Raises `LwjError` if its code is too large."""
    checkout = checkout_around(cwd)
    ignored = _ignored(checkout, search_path) if checkout else []
    if checkout and not any(is_within(cwd, path) for path in ignored):
        project = Project(checkout, Git(checkout, search_path, _GIT_SECONDS).status(), snapshots_root)
    else:
        project, ignored = Project(cwd, None, snapshots_root), []
    _walk(project, {places.state_root(), snapshots_root, *ignored}, search_path)
    if (size := sum(project.files.values())) > limits.SNAPSHOT_BYTES:
        largest = heapq.nlargest(_LARGEST_NAMED, project.files.items(), key=lambda file: file[1])
        named = ", ".join(f"{quoted(path)} ({format_size(size)})" for path, size in largest)
        excess = f"{format_size(size)} of code, more than {format_size(limits.SNAPSHOT_BYTES)}"
        raise _too_large(project, f"{excess}, and its largest files are {named}")
    return project


def _ignored(checkout: str, search_path: str) -> list[str]:
    if (ignored := Git(checkout, search_path, _GIT_SECONDS).ignored()) is not None:
        return ignored
    raise LwjError(
        f"--snapshot needs git to list the files of {quoted(checkout)}; make git status work there"
    )


def _walk(project: Project, not_code: set[str], search_path: str) -> None:
    ahead = [""]
    while ahead:
        folder = ahead.pop()
        for entry in os.scandir(os.path.join(project.root, folder)):
            path = os.path.join(folder, entry.name)
            if entry.name in (BYTECODE, ".git"):
                continue
            if entry.path in not_code or not _is_code(entry, in_git=project.status is not None):
                project.linked.add(path)
            elif entry.is_symlink():
                project.symlinks[path] = os.readlink(entry)
            elif entry.is_file():
                project.files[path] = entry.stat().st_size
            elif project.status and _is_held_open(entry.path, not_code, search_path):
                project.linked.add(path)
            else:
                if os.path.lexists(f"{entry.path}/.git"):  # A submodule ignores files of its own.
                    not_code.update(_ignored(entry.path, search_path))
                project.folders.append(path)
                ahead.append(path)
        if len(project.files) + len(project.folders) > limits.SNAPSHOT_FILES:
            raise _too_large(
                project, f"more than {limits.SNAPSHOT_FILES} files, the last in {quoted(folder or '.')}"
            )


def _is_code(entry: os.DirEntry[str], *, in_git: bool) -> bool:
    if entry.is_symlink():
        return True
    if entry.is_dir():
        is_environment = any(os.path.lexists(f"{entry.path}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))
        return not is_environment and (in_git or not entry.name.startswith("."))
    return entry.is_file() and (in_git or entry.stat().st_size <= limits.SNAPSHOT_SMALL_FILE_BYTES)


def _is_held_open(folder: str, ignored: set[str], search_path: str) -> bool:
    """Whether git ignores all in it, new files too, but for a placeholder such as `outputs/.gitkeep`."""
    others = {entry.name for entry in os.scandir(folder) if entry.path not in ignored}
    return bool(others) and others <= _PLACEHOLDERS and Git(folder, search_path, _GIT_SECONDS).ignores("new")


def _too_large(project: Project, excess: str) -> LwjError:
    remedy = "list what is no code in .gitignore" + ("" if project.status else ", after git init")
    return LwjError(f"{quoted(project.root)} is too large for a snapshot: it has {excess}; {remedy}", EFBIG)

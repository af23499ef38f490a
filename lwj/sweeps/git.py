"""Asking git about a checkout. As `provenance`, this imports only C modules."""

from __future__ import annotations

import _signal
import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

_OF_A_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10}  # In the status of a changed file, and of an unmerged one.


def checkout_around(folder: str) -> str | None:
    folder = os.path.realpath(folder)
    while not os.path.lexists(f"{folder}/.git"):
        if folder == "/":
            return None
        folder = os.path.dirname(folder)
    return folder


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


class GitStatus:
    def __init__(self, checkout: str, printed: str) -> None:
        """From `git status --porcelain=v2 --branch -z`."""
        self.commit: str | None = None
        self.edited: list[str] = []
        self.untracked: list[str] = []
        for entry in printed.split("\0"):
            if entry.startswith("# branch.oid ") and not entry.endswith("(initial)"):
                self.commit = entry.split()[-1]
            elif entry.startswith("? "):
                self.untracked.append(os.path.join(checkout, entry[2:].rstrip("/")))
            elif entry[:1] not in "#":
                path = entry.split(" ", _FIELDS_BEFORE_PATH.get(entry[0], 1))[-1]
                self.edited.append(os.path.join(checkout, path))

    def is_dirty(self, cwd: str, named: Collection[str]) -> bool:
        """An untracked file counts only if the command names it, since most are logs and results."""
        if self.edited or not self.commit:
            return True
        paths = [os.path.realpath(os.path.join(cwd, name)) for name in named] if self.untracked else []
        return any(is_within(path, other) for path in paths for other in self.untracked)


class Git:
    """Each answer is None if git is missing, fails, or takes too long."""

    def __init__(self, checkout: str, search_path: str, timeout: float) -> None:
        self._checkout = checkout
        self._search_path = search_path
        self._timeout = timeout

    def head(self) -> str | None:
        printed = self._run("rev-parse", "--verify", "--quiet", "HEAD")
        return printed.strip() if printed else None

    def status(self) -> GitStatus | None:
        options = ("--porcelain=v2", "--branch", "--no-renames", "--untracked-files=normal", "-z")
        printed = self._run("status", *options)
        return None if printed is None else GitStatus(self._checkout, printed)

    def ignored(self) -> list[str] | None:
        """Files, and folders in which all is ignored. `git status` would leave out those that are empty."""
        printed = self._run("ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z")
        if printed is None:
            return None
        return [os.path.join(self._checkout, path.rstrip("/")) for path in printed.split("\0") if path]

    def ignores(self, path: str) -> bool:
        """It need not exist."""
        return self._run("check-ignore", "--quiet", "--", path) is not None

    def _run(self, *arguments: str) -> str | None:
        """Without `subprocess`, whose import would take longer than git does."""
        programs = (os.path.join(folder, "git") for folder in self._search_path.split(os.pathsep))
        git = next((path for path in programs if os.path.isabs(path) and os.access(path, os.X_OK)), None)
        if not git:
            return None
        # Inside a hook of another repository, GIT_DIR and its like would lead there.
        environ = {name: value for name, value in os.environ.items() if name not in _OF_A_REPOSITORY}
        reading, writing = os.pipe()
        streams = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0), (os.POSIX_SPAWN_DUP2, writing, 1)]
        try:
            argv = ["git", "--no-optional-locks", "-C", self._checkout, *arguments]
            pid = os.posix_spawn(git, argv, environ, file_actions=streams)
        except OSError:
            os.close(reading)
            return None
        finally:
            os.close(writing)
        printed = _read_until(reading, time.monotonic() + self._timeout)
        os.close(reading)
        if printed is None:
            os.kill(pid, _signal.SIGKILL)
        try:
            has_failed = bool(os.waitpid(pid, 0)[1])
        except ChildProcessError:  # This process ignores SIGCHLD.
            has_failed = not printed
        return None if has_failed or printed is None else os.fsdecode(printed)


def _read_until(fd: int, deadline: float) -> bytes | None:
    import select

    pieces: list[bytes] = []
    poller = select.poll()
    poller.register(fd, select.POLLIN)
    while poller.poll(max(deadline - time.monotonic(), 0) * 1000):
        if not (piece := os.read(fd, 1 << 16)):
            return b"".join(pieces)
        pieces.append(piece)
    return None

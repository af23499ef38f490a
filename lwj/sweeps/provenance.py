"""Which code a job runs: its checkout's commit, and fingerprints of the files that its command names.

Every `lwj submit` comes through here, so this imports only C modules.
"""

from __future__ import annotations

import os
import stat
import time

from lwj.job import templates
from lwj.sweeps.git import Git, checkout_around

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping, Sequence
    from typing import Any

MOST_COMMANDS = 100  # Of an array. The files that only later ones name are not watched.
_MOST_WORDS = 1000
_MOST_FILES = 32
_LARGEST_CHECKSUMMED = 256 << 10
# A submitter waits for `git status` only where that is quick. The broker finds out the rest.
_LARGEST_QUICK_INDEX = 128 << 10  # About 1,300 files.
_QUICK_SECONDS = 0.25
_HEAD_SECONDS = 10  # The commit is worth a wait, for by the time that the broker asks, it may be another.
_MOST_IN_A_BURST, _BURST_SECONDS = 10, 5
_asked_at: list[float] = []
# By checkout, the state of its reflog, and its commit then.
_heads: dict[str, tuple[object, str | None]] = {}
_COARSEST_FILE_TIME = 2
_MOST_CHECKSUMS = 1024
_checksums: dict[tuple[int, int, int], int] = {}
_SEPARATORS = str.maketrans(dict.fromkeys(";|&<()'\"`", " ") | {">": " > "})


def describe(cwd: str, commands: Sequence[list[str]], environ: Mapping[str, str]) -> dict[str, Any]:
    """The fields of a request that tell its code."""
    fields: dict[str, Any] = {}
    if files := files_of(cwd, commands, environ):
        fields["code_files"] = files
    if checkout := checkout_around(cwd):
        fields["checkout"] = checkout
        may_ask, search_path = _may_ask_git(), environ.get("PATH", os.defpath)
        is_quick = may_ask and _has_small_index(checkout)
        status = Git(checkout, search_path, _QUICK_SECONDS).status() if is_quick else None
        if commit := status.commit if status else _head(checkout, search_path, may_ask=may_ask):
            fields["git_commit"] = commit
        if status:
            fields["git_dirty"] = status.is_dirty(cwd, files)
    return fields


def files_of(cwd: str, commands: Sequence[list[str]], environ: Mapping[str, str]) -> dict[str, str]:
    """The fingerprints of the files that these commands name."""
    names = dict.fromkeys(name for words in commands for name in named_files(words, environ))
    return fingerprints(cwd, list(names)[:_MOST_WORDS])


def named_files(words: list[str], environ: Mapping[str, str]) -> Iterator[str]:
    """What in a command may be the name of a file that it reads."""
    before = ""
    for place, word in enumerate(words):
        for part in word.translate(_SEPARATORS).split() if templates.is_script(words, place) else [word]:
            if before == "-m":
                yield from (f"{part.replace('.', '/')}{end}" for end in (".py", "/__main__.py"))
            elif before != ">":
                yield expanded(part.partition("=")[2] or part, environ)
            before = part


def expanded(path: str, environ: Mapping[str, str]) -> str:
    """With a `~`, `$NAME` or `${NAME}` at its start filled in, as a shell or the program would do."""
    start, slash, rest = path.partition("/")
    if start[:1] == "$" or start == "~":
        name = "HOME" if start == "~" else start[1:].strip("{}").partition(":")[0]
        return environ.get(name, start) + slash + rest
    return os.path.expanduser(path)


def fingerprints(cwd: str, names: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in names:
        if len(found) < _MOST_FILES and (mark := fingerprint(os.path.join(cwd, name))):
            found[name] = mark
    return found


def fingerprint(path: str) -> str | None:
    """None unless it is a regular file. A small one goes by its contents, so `touch` changes nothing."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or path.startswith(("/proc/", "/sys/")):
            return None
        if status.st_size > _LARGEST_CHECKSUMMED:
            return f"{status.st_size} at {status.st_mtime_ns}"
        return f"{status.st_size} {_checksum(path, status):08x}"
    except OSError:
        return None


def _checksum(path: str, status: os.stat_result) -> int:
    """A file is read again only if it has been touched, or so lately that its coarse times might not tell."""
    version = status.st_dev, status.st_ino, status.st_ctime_ns
    if (checksum := _checksums.get(version)) is not None:
        return checksum
    from zlib import crc32

    is_settled = time.time() - status.st_ctime > _COARSEST_FILE_TIME
    with open(path, "rb") as file:
        checksum = crc32(file.read(_LARGEST_CHECKSUMMED))
    if len(_checksums) >= _MOST_CHECKSUMS:
        _checksums.clear()
    if is_settled:
        _checksums[version] = checksum
    return checksum


def changed_files(job: Mapping[str, Any], starting_time: float) -> list[str]:
    """Those of a job's files that differed from their fingerprints when it started. Its fields are by key."""
    differing = [names for since, names in job["code-changes"] if since <= starting_time][-1:]
    own = set(named_files(templates.command_line(job), job.get("environ", {}))) if any(differing) else ()
    return [name for names in differing for name in names if name in own]


def _head(checkout: str, search_path: str, *, may_ask: bool) -> str | None:
    """git adds to the reflog whenever the commit changes, so a loop need not ask again until it has."""
    git = Git(checkout, search_path, _HEAD_SECONDS)
    try:
        reflog = os.stat(f"{checkout}/.git/logs/HEAD")
    except OSError:  # Such as in a worktree.
        return git.head() if may_ask else None
    state = reflog.st_size, reflog.st_mtime_ns
    if may_ask or checkout not in _heads or _heads[checkout][0] != state:
        _heads[checkout] = state, git.head()
    return _heads[checkout][1]


def _may_ask_git() -> bool:
    """git takes longer than a submission, so a program that submits in a loop leaves most to the broker."""
    now = time.monotonic()
    _asked_at[:] = [then for then in _asked_at if then > now - _BURST_SECONDS]
    if len(_asked_at) < _MOST_IN_A_BURST:
        _asked_at.append(now)
        return True
    return False


def _has_small_index(checkout: str) -> bool:
    try:
        return os.stat(f"{checkout}/.git/index").st_size <= _LARGEST_QUICK_INDEX
    except OSError:  # A worktree has its index elsewhere, so only the time limit guards it.
        return True

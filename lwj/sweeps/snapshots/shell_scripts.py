"""Reading the shell scripts that a job will run, as far as that can be done without running them."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from lwj.errors import LwjError, quoted
from lwj.job import templates
from lwj.sweeps.git import is_within
from lwj.sweeps.provenance import expanded
from lwj.sweeps.snapshots.redirects import SET_BY_THE_SHELL
from lwj.sweeps.snapshots.scan import Project

_SHELL_LINE = re.compile(rb"#!.*\b(ba|da|k|z)?sh\b")
_LARGEST_SCRIPT = 256 << 10


class Script(NamedTuple):
    name: str  # For a message.
    words: list[str]


def scripts_of(commands: Sequence[list[str]], start: str, folder: str) -> list[Script]:
    """These commands, and the shell scripts in the snapshot `folder` that they name, directly or not."""
    scripts, seen = [Script("the command", list(_words_of(command))) for command in commands], set[str]()
    for script in scripts:  # It grows meanwhile.
        for word in set(script.words) - seen:
            seen.add(word)
            if is_within(path := os.path.realpath(os.path.join(start, word)), folder) and (
                text := _read(path)
            ):
                scripts.append(Script(quoted(os.path.relpath(path, start)), list(_split(text))))
    return scripts


def refuse_live_paths(
    scripts: Sequence[Script], project: Project, start: str, environ: Mapping[str, str]
) -> None:
    """For those that could not be redirected, as in a file, or after a `cd`."""
    known = {name: value for name, value in environ.items() if name not in SET_BY_THE_SHELL}
    for script in scripts:
        folder = start
        for before, word in pairwise(["", *script.words]):
            path = os.path.join(folder, expanded(word.rpartition("=")[2], known))
            if before in ("cd", "pushd"):  # Its .. leads back through a link.
                path = folder = os.path.normpath(path)
            if os.path.lexists(path) and project.is_frozen(os.path.realpath(path)):
                cause = (
                    f"in {script.name}, {quoted(word)} would lead to your own folder, and not to the snapshot"
                )
                raise LwjError(f"{cause}; write that path from the folder in which the job starts")


def _words_of(command: list[str]) -> Iterator[str]:
    for place, word in enumerate(command):
        yield from _split(word) if templates.is_script(command, place) else [word]


def _split(text: str) -> Iterator[str]:
    for line in text.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        with suppress(ValueError):  # A quote goes on in the next line.
            yield from lexer


def _read(path: str) -> str:
    """Empty unless it is a shell script."""
    with suppress(OSError), open(path, "rb") as file:
        data = file.read(_LARGEST_SCRIPT)
        if path.endswith(".sh") or _SHELL_LINE.match(data):
            return os.fsdecode(data.replace(b"\0", b""))
    return ""

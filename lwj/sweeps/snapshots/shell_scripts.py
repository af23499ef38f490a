"""Reading the shell scripts that a job will run, as far as that can be done without running them."""

import os
import re
import shlex
from collections import defaultdict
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
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^{}]*))?\})")
_LARGEST_SCRIPT = 256 << 10
_LONGEST_VALUE = 4096


class Script(NamedTuple):
    name: str  # For a message.
    words: list[str]


def scripts_of(commands: Sequence[list[str]], project: Project, start: str, folder: str) -> list[Script]:
    """These commands, and the shell scripts in the snapshot `folder` that they name, directly or not."""
    # One script finds another from a folder that only a shell could work out, so its name must do.
    by_name = defaultdict[str, list[str]](list)
    for path in filter(lambda path: path.endswith(".sh"), project.files):
        by_name[os.path.basename(path)].append(os.path.join(folder, path))
    scripts, seen = [Script("the command", list(_words_of(command))) for command in commands], set[str]()
    for script in scripts:  # It grows meanwhile.
        for word in dict.fromkeys(script.words):
            named = os.path.realpath(os.path.join(start, word))
            for path in [named] if os.path.exists(named) else by_name.get(os.path.basename(word), ()):
                if path not in seen and is_within(path, folder) and (text := _read(path)):
                    scripts.append(Script(quoted(os.path.relpath(path, start)), list(_split(text))))
                seen.add(path)
    return scripts


def refuse_stray_paths(
    script: Script, project: Project, start: str, folder: str, environ: Mapping[str, str]
) -> None:
    """For those that could not be redirected, as in a file, or after a `cd`."""
    for word, path in _paths_in(script.words, start, environ):
        place = f"in {script.name}, {quoted(word)}"
        if os.path.lexists(path):
            if project.is_frozen(os.path.realpath(path)):
                cause = f"{place} would lead to your own folder, and not to the snapshot"
                raise LwjError(f"{cause}; write that path from the folder in which the job starts")
        elif is_within(path, folder) and not is_within(os.path.normpath(path), folder):
            original = os.path.join(project.root, path.removeprefix(f"{folder}/"))
            if os.path.lexists(original):
                raise LwjError(f"{place} would lead out of the snapshot, to nothing; make that path absolute")


def _paths_in(words: list[str], start: str, environ: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each word with the paths that it may hold. This follows plain assignments, and `cd`."""
    variables = {name: value for name, value in environ.items() if name not in SET_BY_THE_SHELL}
    here = variables["PWD"] = start
    for before, word in pairwise(["", *words]):
        name, _, value = word.rpartition("=")
        value = expanded(_VARIABLE.sub(lambda found: _value_of(found, variables), value), variables)
        if before in ("cd", "pushd"):  # Its .. leads back through a link.
            here = variables["PWD"] = os.path.normpath(os.path.join(here, value))
            yield word, here
            continue
        if name.isidentifier() and len(value) <= _LONGEST_VALUE:
            variables[name] = value
        yield from ((word, os.path.join(here, expanded(part, variables))) for part in value.split(":"))


def _value_of(found: re.Match[str], variables: Mapping[str, str]) -> str:
    plain, braced, default = found.groups()
    if default is None:
        return variables.get(plain or braced, found[0])
    return variables.get(braced) or expanded(default, variables)


def _words_of(command: list[str]) -> Iterator[str]:
    for place, word in enumerate(command):
        yield from _split(word) if templates.is_script(command, place) else [word]


def _split(text: str) -> Iterator[str]:
    for line in text.replace("\\\n", " ").replace("$(pwd)", "${PWD}").splitlines():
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

"""Telling which lines of `--each` need no `sh`, as make does. Starting it doubles their cost. Pure."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

_PLAIN = re.compile(r"[ \t]*[\w./][\w./+-]*(?:[ \t][ \t\w./+,:=@%-]*)?", re.ASCII)
# What some `sh` does itself, even where a program has the same name.
_BUILT_IN = frozenset(
    """
    . alias bg bind break builtin caller case cd chdir command compgen complete compopt continue coproc
    declare dirs disown do done echo elif else enable esac eval exec exit export false fc fg fi for function
    getopts hash help history if in jobs kill let local logout mapfile popd print printf pushd pwd read
    readarray readonly return select set shift shopt source suspend test then time times trap true type
    typeset ulimit umask unalias unset until wait while
    """.split()  # noqa: SIM905
)


def words_of(line: str, environ: Mapping[bytes, bytes], folder: str) -> list[str] | None:
    """The program and its arguments, if all that `sh -c line` would do is to run it."""
    if not _PLAIN.fullmatch(line) or environ.get(b"PWD") != os.fsencode(folder):  # sh would correct PWD.
        return None
    words = line.split()
    is_function = f"BASH_FUNC_{words[0]}%%".encode() in environ
    return None if words[0] in _BUILT_IN or is_function else words

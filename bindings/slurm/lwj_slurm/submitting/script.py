"""A batch script: its text, its interpreter and its `#SBATCH` lines."""

import os
import re
import shlex
import shutil
from typing import NamedTuple

from lwj import textfile
from lwj.errors import LwjError, quoted
from lwj_slurm.options import Given, Syntax, unsupported
from lwj_slurm.submitting.syntax import merged

_DIRECTIVE = "#SBATCH"
_FOREIGN = ("#PBS", "#BSUB")


class Script(NamedTuple):
    text: str
    path: str = ""  # Empty if it came from no file.

    @classmethod
    def read(cls, name: str | None) -> "Script":
        """It is looked for in this folder and then on PATH. With no name, it is standard input."""
        path = "" if name is None else name if os.path.exists(name) else shutil.which(name) or name
        text, source = textfile.read("-" if name is None else path), quoted(name or "standard input")
        if not text.strip():
            raise LwjError(f"Batch script is empty: {source}")
        if not re.match(r"#![ \t]*\S", text):
            cause = f"This does not look like a batch script: {source}"
            raise LwjError(f"{cause}; its first line must be #! and an interpreter, such as #!/bin/sh")
        return cls(text, path and os.path.abspath(path))

    @property
    def interpreter(self) -> list[str]:
        """As for the kernel, all that follows the program is one argument."""
        return self.text.partition("\n")[0].removeprefix("#!").strip().split(maxsplit=1)

    @property
    def is_login_shell(self) -> bool:
        return bool(re.search(r"\bbash\b.*\s(--login|-[a-z]*l)", " ".join(self.interpreter)))

    def options(self, syntax: Syntax, *, ignore_foreign: bool) -> Given:
        """Only the lines before the first command count."""
        found, foreign = [], None
        for number, line in enumerate(self.text.split("\n"), 1):
            if line.strip()[:1] not in ("", "#"):
                break
            if line.startswith(_FOREIGN):
                foreign = line.split()[0]
            elif line.startswith(_DIRECTIVE):
                try:
                    found.append(_directive(line.removeprefix(_DIRECTIVE), syntax))
                except LwjError as error:
                    raise LwjError(f"{quoted(self.path or 'the script')}, line {number}: {error}") from None
        given = merged(*found)
        if foreign and not (ignore_foreign or "ignore-pbs" in given):
            raise unsupported(f"{foreign} lines", "write them as #SBATCH lines, or give --ignore-pbs")
        return given


def _directive(text: str, syntax: Syntax) -> Given:
    try:
        words = shlex.split(text.replace("\xa0", " "), comments=True)
    except ValueError as error:
        raise LwjError(f"{error}; correct its quotes") from None
    given, operands = syntax.parse(words)
    if operands[:1] in (["hetjob"], ["packjob"]):
        raise unsupported("heterogeneous jobs", "submit each part as a job")
    if operands:
        remedy = "start an option with - or --, and put quotes around a value with spaces"
        raise LwjError(f"Invalid directive {quoted(operands[0])}; {remedy}")
    return given

"""The file of `--each`: a command on each line, which a backslash at its end continues, as in sh."""

import re
from collections.abc import Iterator
from errno import E2BIG

from lwj import limits, textfile
from lwj.errors import LwjError, quoted
from lwj.job import directives
from lwj.units import format_size

# Some comments, or one command. A backslash takes any character along, a newline too.
_COMMAND = re.compile(r"\s*(?:(?:#[^\n]*\s*){1,100}|([^\\\n]*(?:\\.[^\\\n]*)*))", re.DOTALL)
_WHOLE_COMMANDS = re.compile(r".*[^\\]\n", re.DOTALL)
_BROKEN_CONTINUATION = re.compile(r"(?<!\\)(?:\\\\)*\\(?:(?P<spaces>[ \t]+)(?:\n|\Z)|\n[ \t]*(?:#|\n|\Z))")


def read(path: str) -> list[str]:
    batches: list[str] = []  # Until the count is known to be within the limit: a string each takes far more.
    count = 0
    for first_line, text in _blocks(path):
        if first_line == 1:
            directives.check_header(text, path)
        commands = list(filter(None, _COMMAND.findall(text)))
        if (count := count + len(commands)) > limits.JOBS_PER_ARRAY:
            cause = f"{quoted(path)} holds more commands than the {limits.JOBS_PER_ARRAY} of an array"
            raise LwjError(f"{cause}; split it", E2BIG)
        if commands:
            batches.append("\0".join(commands))
        if "\\" in text:
            _check_continuations(text, path, first_line)
    if not count:
        raise LwjError(f"{quoted(path)} holds no command; write one on each line")
    return [command for batch in batches for command in batch.split("\0")]


def _blocks(path: str) -> Iterator[tuple[int, str]]:
    """The text, cut between commands, with the number of each block's first line."""
    line, rest = 1, ""
    for piece in textfile.read_pieces(path, limits.FRAME_BYTES):
        rest += piece
        if whole := _WHOLE_COMMANDS.match(rest):
            yield line, whole[0]
            line, rest = line + whole[0].count("\n"), rest[whole.end() :]
        if len(rest) > limits.JOB_BYTES:
            cause = f"the command passes the limit of {format_size(limits.JOB_BYTES)}"
            raise LwjError(f"{quoted(path)}, line {line}: {cause}; put its data in a file", E2BIG)
    yield line, f"{rest}\n"


def _check_continuations(text: str, path: str, first_line: int) -> None:
    """sh would end the command at each of these, and so run half of it."""
    for command in _COMMAND.finditer(text):
        if broken := _BROKEN_CONTINUATION.search(text, *command.span(1)):
            line = first_line + text.count("\n", 0, broken.start())
            problem = (
                "spaces follow the backslash at its end; remove them"
                if broken["spaces"]
                else "it ends in a backslash, but the next line does not continue it; remove one of the two"
            )
            raise LwjError(f"{quoted(path)}, line {line}: {problem}")

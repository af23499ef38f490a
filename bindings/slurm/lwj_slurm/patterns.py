"""The file names of `--output`, `--error` and `--input`, such as `%x-%4a.out`."""

import re
from collections.abc import Callable, Mapping

NO_INDEX = 4294967294  # What `%a` stands for outside an array.
_NUMBERS = "AajJnst"
_WIDEST = 10


def render(pattern: str, text: Callable[[str], str], field: Callable[[str, int], str]) -> str:
    """Join what `text` makes of the plain parts, and `field` of each letter with its width."""
    if "\\" in pattern:  # Then no symbol is replaced.
        return text(re.sub(r"\\(.?)", r"\1", pattern))
    rendered, position = [], 0
    for found in re.finditer(r"%%|%([0-9]{0,9})([AajJNnstux])", pattern):
        rendered.append(text(pattern[position : found.start()] + ("" if found[2] else "%")))
        if found[2]:
            rendered.append(field(found[2], min(int(found[1] or 0), _WIDEST) if found[2] in _NUMBERS else 0))
        position = found.end()
    return "".join(rendered) + text(pattern[position:])


def expand(pattern: str, values: Mapping[str, object]) -> str:
    return render(pattern, str, lambda letter, width: padded(values[letter], width))


def padded(value: object, width: int) -> str:
    """Of `7.0`, it is the job's id that is padded. A word never is."""
    number, dot, step = str(value).partition(".")
    return f"{number.zfill(width)}{dot}{step}" if number.isdecimal() else str(value)


def default(*, is_array: bool) -> str:
    return "slurm-%A_%a.out" if is_array else "slurm-%j.out"

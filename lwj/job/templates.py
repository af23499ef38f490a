"""`{{name}}` in file names, commands and engines' arguments."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_MOST_SHELL_OPTIONS = 16


def fill(template: str, values: Mapping[str, object]) -> str:
    """Put in the values in one pass, so that they stay text. Other names are left as they stand."""
    *pieces, last = template.split("}}")
    filled = []
    for piece in pieces:
        before, opened, name = piece.rpartition("{{")
        filled.append(f"{before}{values[name]}" if opened and name in values else piece + "}}")
    return "".join(filled) + last


def values_of(job: Mapping[str, Any]) -> dict[str, object]:
    """What is filled in for a job, whose fields are by key."""
    index = {"index": job["array-index"]} if "array-index" in job else {}
    return {**job.get("params", {}), **index}


def command_line(job: Mapping[str, Any]) -> list[str]:
    """The words that a job runs."""
    words = list(job["cmdline"])
    for place, word in enumerate(words):
        if "{{" in word:
            if "params" in job and is_script(words, place):
                from lwj.job import shell_quoting

                words[place] = shell_quoting.fill(word, values_of(job))
            else:
                words[place] = fill(word, values_of(job))
    return words


def is_script(words: list[str], place: int) -> bool:
    """Whether this word follows `sh -c`, `bash -o pipefail -ec`, `bash -c -e --` or the like."""
    has_c = False
    for at in reversed(range(max(place - _MOST_SHELL_OPTIONS, 0), place)):
        word = words[at]
        if word.rpartition("/")[2] in _SHELLS:
            return has_c
        is_option_name = at > 0 and words[at - 1].startswith("-") and words[at - 1].endswith(("o", "O"))
        if not (word.startswith("-") or is_option_name):
            break  # In `bash train.sh -c WORD`, the option is the script's.
        has_c |= word[:1] == "-" and word[1:].isalpha() and "c" in word
    return False


def names_in(template: str) -> list[str]:
    return [piece.rpartition("{{")[2] for piece in template.split("}}")[:-1] if "{{" in piece]

"""The error that users see, and helpers that keep its message to one line."""

from __future__ import annotations

from errno import EINVAL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

LONGEST_QUOTE = 200
_MOST_GUESSES = 3


class LwjError(Exception):
    """A refusal or failure that is no bug: one line for people, and an `errno` for programs."""

    def __init__(self, message: str, errno: int = EINVAL) -> None:
        super().__init__(message)
        self.errno = errno


def printable(text: str) -> str:
    """Escape whatever could break a line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quoted(value: object) -> str:
    """Show a user's value inside a message."""
    shown = f"'{printable(value)}'" if isinstance(value, str) else printable(repr(value))
    return shown if len(shown) <= LONGEST_QUOTE else f"{shown[:LONGEST_QUOTE]}..."


def nearest(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """The remedy for a mistyped word: the choices that it is a slip of the fingers away from, or begins."""
    typed = _plain(word[:LONGEST_QUOTE])
    known = {choice: _plain(choice) for choice in choices}
    # The table of a dotted name says little about what was meant, so it earns no second slip.
    allowed = 0 if len(typed) < 3 else 1 if len(typed.rpartition(".")[2]) < 8 else 2
    slips = {choice: _slips(typed, plain) for choice, plain in known.items()}
    fewest = min([allowed, *slips.values()])
    near = [choice for choice, count in slips.items() if count == fewest]
    begun = [choice for choice, plain in known.items() if allowed and plain.startswith(typed)]
    in_a_table = [choice for choice, plain in known.items() if plain.endswith(f".{typed}")]
    guesses = begun or near or in_a_table
    return f"did you mean {' or '.join(guesses)}?" if 0 < len(guesses) <= _MOST_GUESSES else otherwise


def _plain(name: str) -> str:
    return name.lower().replace("_", "-").lstrip("-")


def _slips(typed: str, choice: str) -> int:
    """How many letters are wrong, missing or extra. Two neighbours that are swapped count as one."""
    from difflib import SequenceMatcher

    if any(typed == choice[:at] + choice[at : at + 2][::-1] + choice[at + 2 :] for at in range(len(choice))):
        return int(typed != choice)
    edits = SequenceMatcher(None, typed, choice, autojunk=False).get_opcodes()
    return sum(max(i2 - i1, j2 - j1) for tag, i1, i2, j1, j2 in edits if tag != "equal")


def counted(count: float, noun: str) -> str:
    """`1 GPU`, `8 GPUs`."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"

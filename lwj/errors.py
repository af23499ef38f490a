"""The error that users see, and helpers that keep its message to one line."""

from __future__ import annotations

from errno import EINVAL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

LONGEST_QUOTE = 200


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
    """The remedy for a mistyped word: the closest choice if any is close."""
    from difflib import get_close_matches

    known, letters = list(choices), sorted(word)
    # Two letters swapped in a short word leave too little for difflib.
    swapped = [choice for choice in known if sorted(choice) == letters]
    close = get_close_matches(word[:LONGEST_QUOTE], known, n=1, cutoff=0.7) or swapped
    return f"did you mean {close[0]}?" if close else otherwise


def counted(count: float, noun: str) -> str:
    """`1 GPU`, `8 GPUs`."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"

"""Options, each declared once: the parser, `--help`, completion and the reference derive from that."""

from __future__ import annotations

from lwj.errors import LwjError, nearest, quoted
from lwj.kinds import Switch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any, Self, TypeVar

    from lwj.kinds import Kind

    SomeOption = TypeVar("SomeOption", bound="Option")

SWITCH = Switch()
NO_EFFECT = "accepted for wreck's sake, with no effect"  # The help of such an option.


class UnknownOptionError(LwjError):
    def __init__(self, spelt: str, remedy: str) -> None:
        super().__init__(f"unknown option {quoted(spelt)}; {remedy}")
        self.spelt = spelt


class Option:
    """`name` has underscores, as in Python and JSON; `flag` is the same with hyphens.

    `aliases` are other systems' spellings, which work. `mistakes` are other systems' spellings that
    do not, and are answered with a pointer. Both are written without dashes, and may be single letters.
    `section` is the heading that `--help` lists it under.
    """

    def __init__(
        self,
        name: str,
        help: str,
        kind: Kind = SWITCH,
        *,
        letter: str = "",
        default: Any = None,
        aliases: tuple[str, ...] = (),
        mistakes: tuple[str, ...] = (),
        section: str = "",
    ) -> None:
        self.name = name
        self.help = help
        self.kind = kind
        self.letter = letter
        self.default = default
        self.aliases = aliases
        self.mistakes = mistakes
        self.section = section
        self.flag = name.replace("_", "-")

    def replace(self, **changes: Any) -> Self:
        """The same option, as another command spells or explains it."""
        variant = object.__new__(type(self))
        vars(variant).update(vars(self), **changes)
        return variant

    def spellings(self) -> list[str]:
        names = [f"--{self.flag}", *map(dashed, self.aliases)]
        return [f"-{self.letter}", *names] if self.letter else names

    def synopsis(self) -> str:
        """`-g, --gpus-per-task N`."""
        short = f"-{self.letter}, " if self.letter else ""
        return f"{short}--{self.flag} {self.kind.metavar}".rstrip()

    def parse(self, text: str, spelt: str = "") -> Any:
        """The value of what a person typed."""
        try:
            return self.kind.parse(text)
        except (ValueError, OverflowError):
            raise self._refusal(text, spelt or f"--{self.flag}") from None

    def check(self, value: object, spelt: str = "") -> Any:
        """The stored form of what a program sent."""
        try:
            return self.kind.check(value)
        except (ValueError, OverflowError, TypeError):
            raise self._refusal(value, spelt or self.name) from None

    def _refusal(self, value: object, spelt: str) -> LwjError:
        # A table may be an environment, and those hold secrets.
        shown = "this table" if isinstance(value, dict) else quoted(value)
        return LwjError(f"{spelt} takes {self.kind.wants}, not {shown}")


def dashed(name: str) -> str:
    return f"-{name}" if len(name) == 1 else f"--{name}"


def under(section: str, *options: SomeOption) -> tuple[SomeOption, ...]:
    """Give options that are being declared their heading in `--help`."""
    for option in options:
        option.section = section
    return options


def scan(
    options: Iterable[Option], argv: Sequence[str], *, interleaved: bool = False
) -> tuple[list[tuple[Option, str, str | None]], list[str]]:
    """Split a command line into uses (option, spelling, argument) and operands.

    Options end at `--`, and at the first operand unless they may be `interleaved`. Of two options with
    one spelling, the later hides the earlier.
    """
    table = {spelling: option for option in options for spelling in option.spellings()}
    words = list(reversed(argv))
    uses: list[tuple[Option, str, str | None]] = []
    operands: list[str] = []
    while words:
        word = words.pop()
        if word == "--":
            break
        if word.startswith("--"):
            uses.append(_long_use(table, word, words))
        elif word.startswith("-") and word != "-":
            uses.extend(_short_uses(table, word, words))
        else:
            operands.append(word)
            if not interleaved:
                break
    return uses, operands + words[::-1]


def parse(
    options: Iterable[Option], argv: Sequence[str], *, interleaved: bool = False
) -> tuple[dict[str, Any], list[str]]:
    """The values that a command line gives, by option name and without defaults, and its operands."""
    uses, operands = scan(options, argv, interleaved=interleaved)
    given: dict[str, Any] = {}
    for option, spelt, text in uses:
        value = True if text is None else option.parse(text, spelt)
        given[option.name] = option.kind.combine(given[option.name], value) if option.name in given else value
    return given, operands


def describe(options: Iterable[Option]) -> str:
    """The part of a help text that lists options."""
    from textwrap import fill

    margin = " " * 30
    lines = []
    for option in options:
        synopsis = f"{'  ' if option.letter else '      '}{option.synopsis()}  "
        if len(synopsis) > len(margin):
            lines.append(synopsis.rstrip())
            synopsis = ""
        lead = synopsis.ljust(len(margin))
        lines.append(fill(option.help, 100, initial_indent=lead, subsequent_indent=margin))
    return "\n".join(lines)


def _long_use(table: dict[str, Option], word: str, words: list[str]) -> tuple[Option, str, str | None]:
    spelt, equals, text = word.partition("=")
    option = _find(table, spelt)
    if option.kind.metavar:
        return option, spelt, text if equals else _argument(option, spelt, words)
    if equals:
        raise LwjError(f"{spelt} takes no value, but got {quoted(text)}; leave it out")
    return option, spelt, None


def _short_uses(
    table: dict[str, Option], word: str, words: list[str]
) -> list[tuple[Option, str, str | None]]:
    uses: list[tuple[Option, str, str | None]] = []
    for end, letter in enumerate(word[1:], start=2):
        spelt = f"-{letter}"
        option = _find(table, spelt)
        if option.kind.metavar:
            return [*uses, (option, spelt, word[end:] or _argument(option, spelt, words))]
        uses.append((option, spelt, None))
    return uses


def _argument(option: Option, spelt: str, words: list[str]) -> str:
    if not words:
        raise LwjError(f"{spelt} needs {option.kind.wants}")
    return words.pop()


def _find(table: dict[str, Option], spelt: str) -> Option:
    if spelt in table:
        return table[spelt]
    for option in table.values():
        if spelt in map(dashed, option.mistakes):
            raise UnknownOptionError(spelt, f"use {option.synopsis()} ({option.help})")
    long = [spelling for spelling in table if spelling.startswith("--")]
    raise UnknownOptionError(spelt, nearest(spelt, long, "--help lists the options"))

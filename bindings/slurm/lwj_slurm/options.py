"""Command lines as Slurm's commands read them, by the rules of getopt_long.

An option is declared as `NAME[,LETTER]`, followed by `=` if it takes a value, or by `?` if it may be given
one with no space between. It is then known by its name, and a switch has the empty text for its value.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence

from lwj.errors import LwjError, nearest, quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    Value = TypeVar("Value")

VERSION = "22.05.8"  # Of the Slurm with which the tests compare these commands.
_REQUIRED, _OPTIONAL = "=", "?"


class Given(dict[str, str]):
    """Options by name, in the order of their last use."""

    def read(self, name: str, parse: Callable[[str], Value]) -> Value | None:
        return read(self[name], parse, f"--{name}") if name in self else None

    def words(self, name: str) -> list[str]:
        return [word for word in map(str.strip, self.get(name, "").split(",")) if word]


class Syntax:
    def __init__(
        self,
        usage: str,
        honoured: str,
        *,
        ignored: str = "",
        refused: Mapping[str, str] | None = None,
        lists: str = "",
    ) -> None:
        """`refused` maps options to the remedy for them. The values of repeated `lists` add up."""
        self._usage = usage
        self._lists = lists.split()
        self._takes: dict[str, str] = {}
        self._by_letter: dict[str, str] = {}
        self._honoured = self._declare(honoured)
        self._ignored = self._declare(ignored)
        self._declare("help usage version,V")
        self._remedies = {
            name: remedy for declared, remedy in (refused or {}).items() for name in self._declare(declared)
        }

    def parse(self, argv: Sequence[str], *, interleaved: bool = False) -> tuple[Given, list[str]]:
        """The options and the operands. Options end at the first operand, unless they are `interleaved`."""
        given, operands, words = Given(), [], iter(argv)
        for word in words:
            if word == "--":
                break
            if word.startswith("-") and word != "-":
                for name, value in self._uses(word, words):
                    self._take(given, name, value)
                continue
            operands.append(word)
            if not interleaved:
                break
        return given, [*operands, *words]

    def parse_options(self, argv: Sequence[str]) -> Given:
        given, operands = self.parse(argv)
        if operands:
            raise LwjError(f"unrecognized argument {quoted(operands[0])}; usage: {self._usage}")
        return given

    def from_environ(self, variables: Mapping[str, str]) -> Given:
        """The options that these variables stand for."""
        given = Given()
        for variable, name in variables.items():
            if value := os.environ.get(variable):
                self._take(given, name, value)
        return given

    def _declare(self, options: str) -> list[str]:
        names = []
        for option in options.split():
            name, _, letter = option.rstrip("=?").partition(",")
            self._takes[name] = option[-1] if option[-1] in "=?" else ""
            if letter:
                self._by_letter[letter] = name
            names.append(name)
        return names

    def _uses(self, word: str, words: Iterator[str]) -> Iterator[tuple[str, str]]:
        if word.startswith("--"):
            begun, equals, value = word[2:].partition("=")
            name = self._complete(begun)
            if equals and not self._takes[name]:
                raise LwjError(f"--{name} takes no value, but got {quoted(value)}; leave it out")
            yield name, value if equals else self._next_value(name, words)
            return
        for end, letter in enumerate(word[1:], start=2):
            if letter not in self._by_letter:
                raise LwjError(f"invalid option {quoted(f'-{letter}')}; --help lists the options")
            name = self._by_letter[letter]
            if self._takes[name]:
                yield name, word[end:] or self._next_value(name, words)
                return
            yield name, ""

    def _complete(self, begun: str) -> str:
        names = [begun] if begun in self._takes else [name for name in self._takes if name.startswith(begun)]
        if len(names) != 1:
            remedy = nearest(begun, (f"--{name}" for name in self._takes), "--help lists the options")
            raise LwjError(
                f"{'ambiguous' if names else 'unrecognized'} option {quoted(f'--{begun}')}; {remedy}"
            )
        return names[0]

    def _next_value(self, name: str, words: Iterator[str]) -> str:
        value = next(words, None) if self._takes[name] == _REQUIRED else ""
        if value is None:
            raise LwjError(f"--{name} needs a value")
        return value

    def _take(self, given: Given, name: str, value: str) -> None:
        if name in self._remedies:
            raise unsupported(f"--{name}", self._remedies[name])
        if name in ("help", "usage", "version"):
            print(f"slurm {VERSION}" if name == "version" else self._help())
            raise SystemExit
        earlier = given.pop(name, None)
        given[name] = f"{earlier},{value}" if earlier and name in self._lists else value

    def _help(self) -> str:
        from textwrap import fill

        letters = {name: f"-{letter}/" for letter, name in self._by_letter.items()}
        sections = {
            "As in Slurm": self._honoured,
            "Accepted, with no effect": self._ignored,
            "Refused": list(self._remedies),
        }
        lines = [f"Usage: {self._usage}", "", "This is lwj's stand-in for Slurm's command."]
        for title, names in sections.items():
            if listed := " ".join(f"{letters.get(name, '')}--{name}" for name in sorted(names)):
                text = fill(listed, 100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
                lines += ["", f"{title}:", text]
        return "\n".join(lines)


def read(text: str, parse: Callable[[str], Value], subject: str) -> Value:
    """`parse` raises `ValueError` with what it takes."""
    try:
        return parse(text)
    except ValueError as error:
        raise LwjError(f"{subject} takes {error}, not {quoted(text)}") from None


def unsupported(what: str, remedy: str) -> LwjError:
    return LwjError(f"lwj does not support {what}; {remedy}")

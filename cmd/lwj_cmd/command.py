"""Commands and groups of commands: their operands, options and help."""

from __future__ import annotations

import sys

from lwj import options as option_parser
from lwj.errors import LwjError, nearest, printable, quoted
from lwj.options import Option
from lwj_cmd.terminal import say, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

HELP = Option("help", "show this help", letter="h")
ASKING_FOR_HELP = (*HELP.spellings(), "help")
JSON = Option("json", "print JSON, for programs")
WAIT = Option("wait", "wait as lwj wait does, and exit with the highest code")


class Given(dict[str, "Any"]):
    """The options that were given, by name. `given[name]` falls back on the option's default."""

    argv: list[str]  # The words that were parsed.

    def __init__(self, prog: str, options: tuple[Option, ...], values: dict[str, Any], operands: list[str]):
        super().__init__(values)
        self.prog = prog
        self.operands = operands
        self._options = options

    def __missing__(self, name: str) -> Any:
        return {option.name: option.default for option in self._options}[name]

    def among(self, options: Iterable[Option]) -> dict[str, Any]:
        """The values of those of these options that were given."""
        return {option.name: self[option.name] for option in options if option.name in self}


class Command:
    """A function from `Given` to an exit code (`None` is 0), with its docstring as the help.

    `operands` is their synopsis, such as `KEY...` or `ID [FILE]`, and their number is checked by it.
    Options may follow operands, unless those hold a `CMD` or `SCRIPT` that has options of its own.
    """

    def __init__(self, action: Callable[[Given], int | None], operands: str, options: tuple[Option, ...]):
        self.action = action
        self.operands = operands
        self.options = (HELP, *options)
        self.doc = action.__doc__ or ""
        self.interleaved = "CMD" not in operands and "SCRIPT" not in operands

    @classmethod
    def declare(cls, operands: str, *options: Option) -> Callable[[Callable[[Given], int | None]], Command]:
        """The decorator that makes a function a command of this class."""
        return lambda action: cls(action, operands, options)

    def run(self, prog: str, argv: list[str]) -> int:
        try:
            given = self.parse(prog, argv)
            if given.pop(HELP.name, False):
                say(self.help(prog))
                return 0
            return self.action(given) or 0
        except LwjError as error:
            return self.complain(prog, error)

    def complain(self, prog: str, error: LwjError) -> int:
        return report(prog, error)

    def parse(self, prog: str, argv: list[str]) -> Given:
        values, operands = option_parser.parse(self.options, argv, interleaved=self.interleaved)
        if HELP.name not in values:
            self._count(prog, operands)
        given = Given(prog, self.options, values, operands)
        given.argv = argv
        return given

    def usage(self, prog: str) -> str:
        return f"{prog} [OPTIONS] {self.operands}".rstrip()

    def help(self, prog: str) -> str:
        from inspect import cleandoc

        listed = option_parser.describe((*self.options[1:], HELP))
        return f"Usage: {self.usage(prog)}\n\n{cleandoc(self.doc)}\n\nOptions:\n{listed}"

    def _count(self, prog: str, operands: list[str]) -> None:
        required = self.operands.partition("[")[0].split()
        if len(operands) < len(required):
            missing = required[len(operands)].rstrip(".")
            noun = "command" if missing == "CMD" else missing
            raise LwjError(f"no {noun} given; usage: {self.usage(prog)}")
        most = len(self.operands.split())
        if "..." not in self.operands and len(operands) > most:
            raise LwjError(f"unexpected {quoted(operands[most])}; usage: {self.usage(prog)}")


class Subcommand(Command):
    """One whose errors bear its group's name alone, as wreck's do."""

    def complain(self, prog: str, error: LwjError) -> int:
        return report(prog.rpartition(" ")[0], error)


command = Command.declare
subcommand = Subcommand.declare


class Group:
    """The commands in a package: each module that has a `main` is one, and is imported only when run."""

    def __init__(self, package: str, refused: dict[str, str] | None = None) -> None:
        """`refused` gives the answer to names that exist in other systems but not here."""
        self.package = package
        self.refused = refused or {}

    @property
    def doc(self) -> str:
        __import__(self.package)
        return sys.modules[self.package].__doc__ or ""

    def run(self, prog: str, argv: list[str]) -> int:
        if not argv:
            warn(self.help(prog))
            return 1
        name, *rest = argv
        if name in ASKING_FOR_HELP:
            if topic := [word for word in rest if word not in ASKING_FOR_HELP]:
                # After an operand, --help would be a word of the job that is then run.
                return self.run(prog, [topic[0], "--help", *topic[1:]])
            say(self.help(prog))
            return 0
        member = self.find(name)
        if member is None:
            answer = self.refused.get(name.partition("=")[0])
            remedy = answer or nearest(name, self.members(), f"{prog} --help lists them")
            return report(prog, LwjError(f"unknown command {quoted(name)}; {remedy}"))
        return member.run(f"{prog} {name}", rest)

    def find(self, name: str) -> Command | Group | None:
        module = f"{self.package}.{name.replace('-', '_')}"
        if not name.replace("-", "").isalpha():
            return None
        try:
            __import__(module)
        except ModuleNotFoundError as error:
            if error.name != module:
                raise
            return None
        return getattr(sys.modules[module], "main", None)

    def members(self) -> dict[str, Command | Group]:
        from importlib import import_module
        from pkgutil import iter_modules

        names = [
            module.name.replace("_", "-") for module in iter_modules(import_module(self.package).__path__)
        ]
        return {name: member for name in sorted(names) if (member := self.find(name))}

    def help(self, prog: str) -> str:
        listed = [f"  {name:<12} {summary(member)}" for name, member in self.members().items()]
        usage = f"Usage: {prog} COMMAND [OPTIONS] [ARGS...]"
        return "\n".join((usage, "", self.doc.strip(), "", "Commands:", *listed))


def summary(member: Command | Group) -> str:
    return member.doc.strip().partition("\n")[0]


def report(prog: str, error: LwjError) -> int:
    warn(f"{prog}: {printable(str(error))}")
    return 1

"""Commands and groups of commands: their operands, options and help."""

from __future__ import annotations

import sys

from lwj import options as option_parser
from lwj.errors import LwjError, printable, quoted
from lwj.options import Option, UnknownOptionError
from lwj_cmd.terminal import say, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

HELP = Option("help", "show this help", letter="h")
ASKING_FOR_HELP = (*HELP.spellings(), "help")
JSON = Option("json", "print JSON, for programs")
DRY_RUN = Option("dry_run", "print what would run, or be sent to the engine, and submit nothing")
WAIT = Option("wait", "wait as lwj wait does, and exit with the highest code")

# The sections of `lwj --help`, in their order.
RUN_AND_WATCH = "Run and watch jobs"
MANAGE = "Manage jobs"
MACHINES = "Machines"
INSTANCES = "Instances and settings"
COMPATIBILITY = "Compatibility with Flux's wreck and Slurm"
SECTIONS = (RUN_AND_WATCH, MANAGE, MACHINES, INSTANCES, COMPATIBILITY)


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


class Member:
    """What a group lists: a command, or another group.

    It stands in its `section` of the group's help. Everyday commands have a `place` there, and the rest
    follow by alphabet. `examples` maps shell lines to what they do.
    """

    def __init__(self, *, section: str = "", place: int = 99, examples: dict[str, str] | None = None) -> None:
        self.section = section
        self.place = place
        self.examples = examples or {}

    @property
    def doc(self) -> str:
        raise NotImplementedError

    @property
    def summary(self) -> str:
        return self.doc.strip().partition("\n")[0]


class Command(Member):
    """A function from `Given` to an exit code (`None` is 0), with its docstring as the help.

    `operands` is their synopsis, such as `KEY...` or `ID [FILE]`, and their number is checked by it.
    Options may follow operands, unless those hold a `CMD` or `SCRIPT` that has options of its own.
    """

    def __init__(
        self, action: Callable[[Given], int | None], operands: str, options: tuple[Option, ...], **about: Any
    ):
        super().__init__(**about)
        self.action = action
        self.operands = operands
        self.options = (HELP, *options)

    @classmethod
    def declare(
        cls, operands: str, *options: Option, **about: Any
    ) -> Callable[[Callable[[Given], int | None]], Command]:
        """The decorator that makes a function a command of this class. `about` is as for `Member`."""
        return lambda action: cls(action, operands, options, **about)

    @property
    def doc(self) -> str:
        return self.action.__doc__ or ""

    @property
    def interleaved(self) -> bool:
        return "CMD" not in self.operands and "SCRIPT" not in self.operands

    def run(self, prog: str, argv: list[str]) -> int:
        try:
            given = self.parse(prog, argv)
            if given.pop(HELP.name, False):
                say(self.help(prog))
                return 0
            return self.action(given) or 0
        except LwjError as error:
            return self.complain(prog, error)
        except BrokenPipeError:
            raise
        except OSError as error:
            from lwj_cmd import remedies

            return self.complain(prog, remedies.explain(error))

    def complain(self, prog: str, error: LwjError) -> int:
        return report(prog, error)

    def parse(self, prog: str, argv: list[str]) -> Given:
        try:
            values, operands = option_parser.parse(self.options, argv, interleaved=self.interleaved)
        except UnknownOptionError as error:
            from lwj_cmd import remedies

            raise remedies.for_option(prog, error) from None
        if HELP.name not in values:
            self._count(prog, operands)
        given = Given(prog, self.options, values, operands)
        given.argv = argv
        return given

    def usage(self, prog: str) -> str:
        return f"{prog} [OPTIONS] {self.operands}".rstrip()

    def help(self, prog: str) -> str:
        from lwj_cmd import help_text

        options = help_text.options((*self.options[1:], HELP))
        return help_text.page(self.usage(prog), self.doc, *help_text.examples(self.examples), *options)

    def _count(self, prog: str, operands: list[str]) -> None:
        required = self.operands.partition("[")[0].split()
        if len(operands) < len(required):
            missing = required[len(operands)].rstrip(".")
            noun = "command" if missing == "CMD" else missing
            raise LwjError(f"no {noun} given; usage: {self.usage(prog)}")
        most = len(self.operands.split())
        if "..." not in self.operands and len(operands) > most:
            from lwj_cmd import remedies

            remedy = remedies.for_operand(prog, operands[most]) or f"usage: {self.usage(prog)}"
            raise LwjError(f"unexpected {quoted(operands[most])}; {remedy}")


class Subcommand(Command):
    """One whose errors bear its group's name alone, as wreck's do."""

    def complain(self, prog: str, error: LwjError) -> int:
        return report(prog.rpartition(" ")[0], error)


command = Command.declare
subcommand = Subcommand.declare


class Group(Member):
    """The commands in a package: each module that has a `main` is one, and is imported only when run."""

    def __init__(self, package: str, *, default: str = "", **about: Any) -> None:
        """The `default` command gets any line that does not start with another's name."""
        super().__init__(**about)
        self.package = package
        self.default = default

    @property
    def doc(self) -> str:
        __import__(self.package)
        return sys.modules[self.package].__doc__ or ""

    def run(self, prog: str, argv: list[str]) -> int:
        if member := self.default_for(argv):
            return member.run(prog, argv)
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
            from lwj_cmd import remedies

            remedy = remedies.for_command(prog, name, self.members())
            return report(prog, LwjError(f"unknown command {quoted(name)}; {remedy}"))
        return member.run(f"{prog} {name}", rest)

    def default_for(self, argv: list[str]) -> Command | Group | None:
        if not self.default or (argv and (argv[0] in ASKING_FOR_HELP or self.find(argv[0]))):
            return None
        return self.find(self.default)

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

    def sections(self) -> dict[str, dict[str, Command | Group]]:
        """The members by heading, in the order of the help."""
        sections: dict[str, dict[str, Command | Group]] = {section: {} for section in SECTIONS}
        for name, member in sorted(self.members().items(), key=lambda item: item[1].place):
            sections.setdefault(member.section or "Commands", {})[name] = member
        return {heading: members for heading, members in sections.items() if members}

    def help(self, prog: str) -> str:
        from lwj_cmd import help_text

        listed = [
            help_text.commands(heading, {name: member.summary for name, member in members.items()})
            for heading, members in self.sections().items()
        ]
        usage = f"{prog} COMMAND [OPTIONS] [ARGS...]"
        closing = f"{prog} COMMAND --help tells more of each."
        return help_text.page(usage, self.doc, *listed, *help_text.examples(self.examples), closing)


def report(prog: str, error: LwjError) -> int:
    warn(f"{prog}: {printable(str(error))}")
    return 1

"""Write pages of the reference from the declarations that lwj runs on: `reference.py FOLDER`."""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator
from inspect import cleandoc
from itertools import pairwise
from pathlib import Path

import lwj
from lwj.job import fields
from lwj.job.queries import FILTERS
from lwj.job.shell_options import ANY, SHELL_OPTIONS
from lwj.kinds import Duration, Size
from lwj.options import Option, dashed
from lwj.settings import DEFAULTS, SETTINGS
from lwj.units import format_size
from lwj_cmd import job_options
from lwj_cmd.command import HELP, Command, Group
from lwj_cmd.commands import LWJ
from lwj_cmd.help_text import by_section

# Options that several commands share are listed once.
SHARED = {"Job options": job_options.FIELDS, "Selection options": FILTERS}
INSTALLED = {"lwj kvs": "kvs", "lwj wreckrun": "wreckrun"}
VIEWS = {fields.MESSAGE: "request", fields.RECORD: "KVS", fields.LISTING: "JSON", fields.EVENT: "event"}

GENERATED = "<!-- make docs generates this page from the declarations in the code. Edit those. -->"
ABOUT_COMMANDS = """\
Every command takes `-h` or `--help`. You cannot abbreviate a long option. `lwj --version` prints the version.
Several commands share the [job options](#job-options) and the [selection options](#selection-options).

| Value | Is written as |
| --- | --- |
| SIZE | A number with its unit, such as `512M` or `4G`, in powers of 1024 |
| TIME | `30s`, `5m`, `1.5h`, `1h30m` or `2d`. A bare number is seconds. Slurm's forms `M:S`, `H:M:S`, \
`D-H`, `D-H:M` and `D-H:M:S` work too |
| IDS | `7`, `1-4,9` or `last` |
| RANKS | [Broker ranks](../start/concepts.md#glossary), such as `0` or `2-3`. On this page, "rank" always \
means a broker rank |

Later releases keep the commands, options, [fields](fields.md) and [settings](settings.md) of this reference.
They also keep the members of what `--json` prints, and may add more. Tables and messages are for people, and
may change."""
ABOUT_FIELDS = """\
Sizes are in bytes, times are in seconds, and ranks are broker ranks. The column "In" says where you meet
each field:

- A *request*, from Python or HTTP, gives it by its name.
- *JSON*, such as that of `lwj info --json`, shows it by its name. If its key starts with `opts`, it is under
  `opts` there too.
- The *KVS* has it as `lwj.N.KEY`. A `/` in the key leads into a JSON object.
- The *event* is that of the states `reserved` and `submitted`."""
ABOUT_SETTINGS = """\
Settings are TOML, in which `gpus.max` is `max` under `[gpus]`. Besides those below, `[defaults]` takes any
[job option](commands.md#job-options) by its long name. [Settings](../operating/settings.md) under Operating
says how to change them, and which files they come from."""

ABOUT_PYTHON = """\
These are all the names of the package `lwj`. They have type annotations. [Submit from \
Python](../guides/python.md) shows them in use."""
PYTHON_ORDER = ("submit", "Job", "JobArray", "jobs", "report", "Executor", "Future", "kvs", "LwjError")


def code(text: object) -> str:
    return f"`{text}`"


def fenced(text: str) -> str:
    return f"```text\n{text}\n```"


def prose(text: str) -> str:
    """Help is plain text: keep Markdown from reading anything into it, outside its own code spans."""
    parts = text.split("`")
    parts[::2] = [re.sub(r"([*<\[\\])", r"\\\1", part) for part in parts[::2]]
    return "`".join(parts)


def link(heading: str, text: str) -> str:
    return f"[{text}](#{heading.lower().replace(' ', '-')})"


def table(titles: tuple[str, ...], rows: Iterable[Iterable[str]]) -> str:
    lines = (titles, ["---"] * len(titles), *rows)
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def option_table(options: Iterable[Option]) -> str:
    rows = []
    for option in options:
        aliases = "".join(f"; also `{dashed(alias)}`" for alias in option.aliases)
        rows.append((code(option.synopsis()), prose(option.help) + aliases))
    return table(("Option", "Meaning"), rows)


def paragraphs(doc: str) -> Iterator[str]:
    for paragraph in cleandoc(doc).split("\n\n"):
        yield paragraph if paragraph.startswith("    ") else prose(paragraph)


def shared_options(options: Iterable[Option]) -> Iterator[str]:
    sections = by_section(options)
    for heading, section in sections.items():
        if len(sections) > 1:
            yield f"### {heading}"
        yield option_table(section)


def commands(prog: str, group: Group) -> Iterator[str]:
    members: dict[str, Command | Group] = {}
    for heading, section in group.sections().items():
        named = {INSTALLED.get(f"{prog} {name}", f"{prog} {name}"): each for name, each in section.items()}
        rows = [(link(name, code(name)), prose(member.summary)) for name, member in named.items()]
        yield table((heading, "Does"), rows)
        members |= named
    for name, member in members.items():
        yield f"{'###' if prog == 'lwj' else '####'} {name}"
        if isinstance(member, Group):
            yield from paragraphs(member.doc)
            yield from commands(name, member)
        else:
            yield from one_command(name, member)


def one_command(prog: str, command: Command) -> Iterator[str]:
    yield f"    {command.usage(prog)}"
    yield from paragraphs(command.doc)
    yield "\n".join(f"    # {meaning}\n    {line}" for line, meaning in command.examples.items())
    own = [option for option in command.options if option is not HELP]
    for heading, shared in SHARED.items():
        if {option.name for option in shared} <= {option.name for option in own}:
            # Those that this command spells in its own way stay in its table.
            listed = {(option.synopsis(), option.help) for option in shared}
            own = [option for option in own if (option.synopsis(), option.help) not in listed]
            yield f"It takes the {link(heading, heading.lower())}."
    if own:
        yield option_table(own)


def shell_options() -> Iterator[str]:
    yield "`-o NAME` turns a name on and `-o NAME=no` off. Some take other values too."
    rows = [
        (code(name), "a name" if values is ANY else ", ".join(map(code, values)), prose(meaning))
        for name, (meaning, values) in SHELL_OPTIONS.items()
    ]
    yield table(("Name", "Other values", "Meaning"), rows)


def job_fields() -> Iterator[str]:
    yield ABOUT_FIELDS
    rows = [
        (
            code(field.name),
            code(field.key) if field.flags & fields.RECORD else "",
            # A kind's further types are for input alone.
            " or ".join(field.kind.json_types[: None if field.flags & fields.MESSAGE else 1]),
            ", ".join(name for view, name in VIEWS.items() if field.flags & view),
            prose(field.help),
        )
        for field in fields.with_flag(fields.RECORD | fields.LISTING)
    ]
    yield table(("Name", "Key", "Type", "In", "Meaning"), rows)


def default(setting: Option) -> str:
    value = setting.default
    if value is None:
        return ""
    if isinstance(setting.kind, Size):
        return code(format_size(value))
    if isinstance(setting.kind, Duration):
        return code(f"{value}s")
    return code(str(value).lower() if isinstance(value, bool) else value)


def settings() -> Iterator[str]:
    yield ABOUT_SETTINGS
    rows = [
        (code(name), default(setting), prose(setting.help))
        for name, setting in SETTINGS.items()
        if not name.startswith(DEFAULTS)
    ]
    yield table(("Setting", "Default", "Meaning"), rows)


def all_commands() -> Iterator[str]:
    yield ABOUT_COMMANDS
    sections = {
        "All commands": commands("lwj", LWJ),
        **{heading: shared_options(options) for heading, options in SHARED.items()},
        "Names for `-o`": shell_options(),
    }
    for heading, section in sections.items():
        yield f"## {heading}"
        yield from section


def signature(name: str, function: ast.FunctionDef, namespace: dict[str, object]) -> str:
    """As in the source, but with no `self`, and with the values of defaults that are constants."""
    parameters = function.args
    for group in (parameters.posonlyargs, parameters.args):
        group[:] = [each for each in group if each.arg != "self"]
    parameters.kw_defaults = [
        ast.Constant(namespace[each.id]) if isinstance(each, ast.Name) else each
        for each in parameters.kw_defaults
    ]
    returns = "" if function.name == "__init__" else f" -> {ast.unparse(function.returns)}"
    text = re.sub(r"\b_(?=[A-Z])", "", f"{name}({ast.unparse(parameters)}){returns}")
    text = text.replace("=", " = ")
    return "\n".join(textwrap.wrap(text, 100, subsequent_indent=" " * 4))


def members(body: list[ast.stmt]) -> Iterator[tuple[str, str]]:
    """A class's public methods, properties and documented attributes, each with its docstring."""
    for node, following in pairwise([*body, None]):
        if isinstance(node, ast.AnnAssign) and isinstance(following, ast.Expr):
            yield f"{ast.unparse(node.target)}: {ast.unparse(node.annotation)}", following.value.value
        elif isinstance(node, ast.FunctionDef) and node.name[0] != "_" and (doc := ast.get_docstring(node)):
            is_property = bool(node.decorator_list)
            yield (
                f"{node.name}: {ast.unparse(node.returns)}"
                if is_property
                else signature(node.name, node, {}),
                doc,
            )


def python_api() -> Iterator[str]:
    yield ABOUT_PYTHON
    for name in sorted(lwj.__all__, key=PYTHON_ORDER.index):
        value = getattr(lwj, name)
        definition = value if callable(value) else type(value)
        namespace = vars(inspect.getmodule(definition))
        (node,) = ast.parse(inspect.getsource(definition)).body
        yield f"## lwj.{name}"
        constructors = (each for each in node.body if getattr(each, "name", None) == "__init__")
        if callable(value) and (function := next(constructors, None) if inspect.isclass(value) else node):
            yield fenced(signature(f"lwj.{name}", function, namespace))
        yield from paragraphs(definition.__doc__)
        for declaration, doc in members(node.body) if inspect.isclass(value) else ():
            yield f"### {name}.{re.search(r'[a-z_]+', declaration)[0]}"
            yield fenced(declaration)
            yield from paragraphs(doc)


def main(folder: str) -> None:
    pages = {
        "commands.md": ("Commands", all_commands()),
        "fields.md": ("A job's fields", job_fields()),
        "python.md": ("The Python API", python_api()),
        "settings.md": ("Settings", settings()),
    }
    for name, (title, blocks) in pages.items():
        Path(folder, name).write_text("\n\n".join((f"# {title}", GENERATED, *blocks)) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

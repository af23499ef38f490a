"""Print docs/reference.md, from the declarations that the program itself runs on."""

import re
from collections.abc import Iterable, Iterator
from inspect import cleandoc

from lwj.job import fields
from lwj.job.queries import FILTERS
from lwj.job.shell_options import ANY, SHELL_OPTIONS
from lwj.kinds import Duration, Size
from lwj.options import Option, dashed
from lwj.settings import DEFAULTS, SETTINGS
from lwj.settings_paths import SYSTEM_FILE
from lwj.units import format_size
from lwj_cmd import job_options
from lwj_cmd.command import HELP, Command, Group
from lwj_cmd.commands import LWJ
from lwj_cmd.help_text import by_section

# Options that several commands share are listed once.
SHARED = {"Job options": job_options.FIELDS, "Selection options": FILTERS}
INSTALLED = {"lwj kvs": "kvs", "lwj wreckrun": "wreckrun"}
VIEWS = {fields.MESSAGE: "request", fields.RECORD: "KVS", fields.LISTING: "JSON", fields.EVENT: "event"}

INTRODUCTION = """\
# Reference

`make docs` generates this page from the declarations of the commands, the job's fields and the settings.
Edit those, not this page.

- [Commands](#commands), [job options](#job-options) and [selection options](#selection-options)
- [Names for `-o`](#names-for--o)
- [A job's fields](#a-jobs-fields)
- [Settings](#settings)

Every command takes `-h` or `--help`. A long option is never abbreviated. A SIZE has a unit, as in `512M` or
`4G`, in powers of 1024. A TIME is like `30s`, `5m`, `1.5h`, `1h30m` or `2d`, and a bare number is
seconds. It may also have one of Slurm's forms `M:S`, `H:M:S`, `D-H`, `D-H:M` and `D-H:M:S`. IDS are like `7`,
`1-4,9` or `last`. `lwj --version` prints the version.

The commands, options, fields and settings on this page are kept in later releases, and so are the members
of what `--json` prints, though more may be added. Tables and messages are for people, and may change."""
ABOUT_FIELDS = """\
A *request* (Python, HTTP) gives a field by its name, and *JSON* views such as `lwj info --json` show it
by that name, under `opts` if its key is there. In the *KVS* it is `lwj.N.KEY`; a `/` in a key leads into
a JSON object. The *event* is that of the states `reserved` and `submitted`. Sizes are bytes, and times
are seconds."""
ABOUT_SETTINGS = f"""\
Settings are TOML, in which `gpus.max` is `max` under `[gpus]`. They are read from `{SYSTEM_FILE}`, then
`LWJ_SITE_CONFIG`, then `LWJ_CONFIG` or else `~/.config/lwj/config.toml`, each over the last. `[defaults]`
takes any of the [job options](#job-options) by its long name."""


def code(text: object) -> str:
    return f"`{text}`"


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


def blocks() -> Iterator[str]:
    sections = {
        "Commands": commands("lwj", LWJ),
        **{heading: shared_options(options) for heading, options in SHARED.items()},
        "Names for `-o`": shell_options(),
        "A job's fields": job_fields(),
        "Settings": settings(),
    }
    yield INTRODUCTION
    for heading, section in sections.items():
        yield f"## {heading}"
        yield from section


if __name__ == "__main__":
    print("\n\n".join(blocks()))

"""The layout of `--help`. Only a command that is asked for help loads this."""

from collections.abc import Iterable, Mapping
from inspect import cleandoc

from lwj.options import Option, describe


def page(usage: str, doc: str, *blocks: str) -> str:
    return "\n\n".join((f"Usage: {usage}", cleandoc(doc), *blocks))


def commands(heading: str, summaries: Mapping[str, str]) -> str:
    return "\n".join((f"{heading}:", *(f"  {name:<12} {summary}" for name, summary in summaries.items())))


def examples(meanings: Mapping[str, str]) -> list[str]:
    lines = [f"  # {meaning}\n  {line}" for line, meaning in meanings.items()]
    return ["\n".join(("Examples:", *lines))] if lines else []


def options(listed: Iterable[Option]) -> list[str]:
    return [f"{heading}:\n{describe(section)}" for heading, section in by_section(listed).items()]


def by_section(listed: Iterable[Option]) -> dict[str, list[Option]]:
    """A section stands where its first option does."""
    sections: dict[str, list[Option]] = {}
    for option in listed:
        sections.setdefault(option.section or "Options", []).append(option)
    return sections

"""What may come next on a command line, by the same tables that parse it."""

import os
from collections.abc import Iterable

from lwj.client import Client, locate
from lwj.errors import LwjError
from lwj.job.shell_options import ANY, SHELL_OPTIONS, ShellOptions
from lwj.options import Option, scan
from lwj.settings import SETTINGS
from lwj_cmd import job_text, ranks
from lwj_cmd.command import Command, Group
from lwj_cmd.selection import LAST

# An offer is words with their meanings, or one of these, which the shell knows best.
FILES, FOLDERS, COMMANDS = "files", "folders", "commands"
Offer = dict[str, str] | str

_BY_METAVAR = {"FILE": FILES, "SCRIPT": FILES, "ARGS": FILES, "DIR": FOLDERS, "CMD": COMMANDS}


def offer(root: Group, words: list[str]) -> Offer:
    """`words` run from the program's name to the one that is being typed, which may be empty."""
    prog, *before, word = words
    member = root.find(os.path.basename(prog)) or root
    while isinstance(member, Group):
        if not before:
            names = _matching(word, {name: each.summary for name, each in member.members().items()})
            if names or not member.default:
                return names
        if default := member.default_for(before):
            member = default
            continue
        name = before.pop(0)
        if (found := member if name == "help" else member.find(name)) is None:
            return {}
        member = found
    try:
        return _within(member, before, word)
    except LwjError:
        return {}


def _within(command: Command, before: list[str], word: str) -> Offer:
    # The parser itself tells what a word would be here, if we give it one that it cannot mistake.
    marker = "\0"
    uses, operands = scan(command.options, [*before, marker], interleaved=command.interleaved)
    if uses and uses[-1][2] == marker:
        return _value(uses[-1][0], word)
    options_ended = "--" in before or (len(operands) > 1 and not command.interleaved)
    if options_ended or not word.startswith("-"):
        return _operand(command, len(operands) - 1, word)
    flag, equals, typed = word.partition("=")
    if not equals:
        return _matching(word, {f"--{option.flag}": option.help for option in command.options})
    uses, _ = scan(command.options, [flag, marker])
    values = _value(uses[0][0], typed) if uses else {}
    return values if isinstance(values, str) else _after(f"{flag}=", values)


def _value(option: Option, word: str) -> Offer:
    kind = option.kind
    if isinstance(kind, ShellOptions):
        choices = dict(_shell_options())
    elif hasattr(kind, "choices"):
        choices = dict.fromkeys(kind.choices, "")
    else:
        return _named(kind.metavar, word)
    earlier, comma, last = word.rpartition(",")
    return _after(earlier + comma, _matching(last, choices))


def _shell_options() -> Iterable[tuple[str, str]]:
    for name, (meaning, values) in SHELL_OPTIONS.items():
        yield name, meaning
        if values is not ANY:
            yield from ((f"{name}={value}", meaning) for value in values)


def _operand(command: Command, place: int, word: str) -> Offer:
    names = [name.strip("[].") for name in command.operands.split()]
    if place >= len(names) and "..." not in command.operands:
        return {}
    if names[-1] == "CMD" and place >= len(names):
        return FILES
    return _named(names[min(place, len(names) - 1)], word)


def _named(metavar: str, word: str) -> Offer:
    """What may stand for a word of a synopsis, such as FILE."""
    if "|" in metavar:
        return _matching(word, dict.fromkeys(metavar.split("|"), ""))
    if metavar in ("ID", "IDS"):
        return _matching(word, _jobs() | {LAST: "the newest job or array"})
    if metavar == "RANKS":
        earlier, comma, last = word.rpartition(",")
        return _after(earlier + comma, _matching(last, _workers()))
    if metavar == "SETTING":
        return _matching(word, {name: setting.help for name, setting in SETTINGS.items()})
    if metavar.startswith("KEY"):
        return _matching(word, _keys(word))
    return FILES if metavar == "CMD" and "/" in word else _BY_METAVAR.get(metavar, {})


def _jobs() -> dict[str, str]:
    with _running_instance() as client:
        rows = client.call("job.overview")["rows"]
    return {str(row["job"]["id"]): f"{row['job']['state']}: {job_text.title(row['job'])}" for row in rows}


def _workers() -> dict[str, str]:
    with _running_instance() as client:
        workers = ranks.workers(ranks.known(client))
    return {worker["name"]: f"rank {worker['rank']}, {worker['state']}" for worker in workers}


def _keys(word: str) -> dict[str, str]:
    folder, dot, _ = word.rpartition(".")
    with _running_instance() as client:
        entry = client.call("kvs.lookup", {"key": folder or ".", "values": False})["entry"]
    names = entry if isinstance(entry, dict) else ()
    # Not every shell quotes what it inserts, so only plain names are offered.
    return {folder + dot + name: "" for name in names if name.replace("-", "").replace("_", "").isalnum()}


def _running_instance() -> Client:
    """A Tab must not start one, nor log in to another host, which may ask for a password."""
    host, uri = locate()
    if host:
        raise LwjError(f"the instance is on {host}")
    return Client(uri)


def _matching(word: str, choices: dict[str, str]) -> dict[str, str]:
    return {choice: meaning for choice, meaning in choices.items() if choice.startswith(word)}


def _after(prefix: str, choices: dict[str, str]) -> dict[str, str]:
    return {prefix + choice: meaning for choice, meaning in choices.items()}

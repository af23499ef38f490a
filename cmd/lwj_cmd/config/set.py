"""`lwj config set`."""

from lwj import settings, settings_paths
from lwj.errors import LwjError, quoted
from lwj.job.shell_options import OFF, ON
from lwj.kinds import Amount, Integer, Switch, TextTable, Words
from lwj.options import Option
from lwj_cmd.command import Command, Given
from lwj_cmd.config import user_file
from lwj_cmd.config.unapplied import warn_of_unapplied


class _SetCommand(Command):
    @property
    def interleaved(self) -> bool:
        """A value may look like an option, as `--partition=gpu` does."""
        return False


@_SetCommand.declare(
    "SETTING VALUE...",
    place=2,
    examples={
        "lwj config set defaults.walltime 12h": "Limit every job that gives no -T",
        "lwj config set gpus.max 4": "Leave all but four GPUs to others",
        "lwj config set defaults.engine-arg --partition=gpu --account=lab": "Set a list",
    },
)
def main(given: Given) -> None:
    """Write a setting into your own file.

    Write VALUE as on a command line. A list takes a word for each item, and a table NAME=VALUE for each.
    """
    name, *words = given.operands
    value = _typed(name, settings.named(name), words)
    settings.check(name, value)
    if name == settings.GPUS_ENABLED and value:
        settings.load(None, settings_paths.site_files()).require_gpus("only the site can change that")
    with user_file.edited() as document:
        table, key = user_file.table_of(document, name)
        table[key] = value
    warn_of_unapplied(given.prog)


def _typed(name: str, setting: Option, words: list[str]) -> object:
    """The value as a person would write it in TOML: a size or a time keeps its unit."""
    kind = setting.kind
    if isinstance(kind, Words):
        return words
    if isinstance(kind, TextTable):
        if bare := [word for word in words if "=" not in word]:
            raise LwjError(f"{name} takes NAME=VALUE, not {quoted(bare[0])}")
        return dict(word.split("=", 1) for word in words)
    word, *more = words
    if more:
        raise LwjError(f"{name} takes one value; leave out {quoted(more[0])}, or put quotes around them all")
    if isinstance(kind, Switch):
        return word.lower() in ON if word.lower() in ON + OFF else word
    return setting.parse(word, name) if isinstance(kind, Integer | Amount) else word

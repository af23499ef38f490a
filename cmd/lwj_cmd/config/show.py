"""`lwj config show`."""

import json
import os

from lwj import settings_paths
from lwj.errors import LwjError, nearest, quoted
from lwj.kinds import Size
from lwj.settings import BUILT_IN, DEFAULTS, SETTINGS, load
from lwj.units import SIZE_UNITS
from lwj_cmd.command import JSON, Given, command
from lwj_cmd.config.unapplied import warn_of_unapplied
from lwj_cmd.table import Table
from lwj_cmd.terminal import say_json


@command(
    "[SETTING]",
    JSON,
    place=1,
    examples={
        "lwj config show": "Show every setting",
        "lwj config engines.slurm": "Show one table; the word show may be left out",
    },
)
def main(given: Given) -> None:
    """Show each setting, its value, and the file that it came from.

    SETTING may also be a table, such as engines.slurm. Without it, only those of [defaults] that are set
    are shown.
    """
    settings = load(settings_paths.user_file(), settings_paths.site_files())
    if given.operands:
        names = _under(given.operands[0])
    else:
        names = [
            name for name in SETTINGS if not name.startswith(DEFAULTS) or settings.origin(name) != BUILT_IN
        ]
    if given["json"]:
        say_json({name: {"value": settings[name], "origin": settings.origin(name)} for name in names})
    else:
        rows = [(name, _shortened(settings.origin(name)), _as_toml(name, settings[name])) for name in names]
        Table("SETTING", "FROM", "VALUE").say(rows)
    warn_of_unapplied(given.prog)


def _under(wanted: str) -> list[str]:
    if names := [name for name in SETTINGS if f"{name}.".startswith(f"{wanted}.")]:
        return names
    raise LwjError(f"unknown setting {quoted(wanted)}; {nearest(wanted, SETTINGS, 'lwj config lists them')}")


def _shortened(origin: str) -> str:
    home = os.path.expanduser("~/")
    return f"~/{origin.removeprefix(home)}" if origin.startswith(home) else origin


def _as_toml(name: str, value: object) -> str:
    if isinstance(SETTINGS[name].kind, Size) and isinstance(value, int):
        unit = next((unit for unit in "TGMK" if value % SIZE_UNITS[unit] == 0), None)
        value = f"{value // SIZE_UNITS[unit]}{unit}" if unit else f"{value}B"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{json.dumps(key)} = {json.dumps(each)}' for key, each in value.items())}}}"
    return "-" if value is None else json.dumps(value, ensure_ascii=False)

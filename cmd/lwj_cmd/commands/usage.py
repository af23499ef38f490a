"""`lwj usage`."""

from lwj import csvfile
from lwj.client import Body, connect
from lwj.errors import LwjError
from lwj.kinds import Choice, Duration
from lwj.options import Option
from lwj.units import TIME_UNITS, format_duration
from lwj_cmd.command import JSON, MACHINES, Given, command
from lwj_cmd.job_text import NOTHING
from lwj_cmd.table import Table
from lwj_cmd.terminal import say, say_json

_KEYS = {"name": ["name"], "user": ["user"], "gpu": ["host", "gpu"]}
_AMOUNTS = ["gpu_seconds", "idle_gpu_seconds", "core_seconds", "idle_core_seconds"]


@command(
    "",
    Option("since", "count the last TIME (default 7d)", Duration(), default=7 * TIME_UNITS["d"]),
    Option("by", "sum by name (the default), user or gpu", Choice(*_KEYS, metavar="WHAT"), default="name"),
    JSON,
    Option("csv", "print CSV, for a spreadsheet"),
    section=MACHINES,
    place=5,
    examples={
        "lwj usage": "See which jobs had the GPUs this week",
        "lwj usage --since 30d --by user --csv": "Report a month's use of the box",
    },
)
def main(given: Given) -> None:
    """Sum up the GPU time and core time that jobs have held, and how much of it was idle.

    Running jobs count, and so do those that were purged.
    """
    if given["json"] and given["csv"]:
        raise LwjError("--json and --csv are two forms of the same; give one")
    with connect() as client:
        rows = client.call("usage.report", {"seconds": given["since"], "by": given["by"]}, repeatable=True)
    keys = _KEYS[given["by"]]
    if given["json"]:
        say_json(rows)
    elif given["csv"]:
        columns = keys + _AMOUNTS
        say(
            csvfile.format_rows([columns, *([row[name] for name in columns] for row in rows)]).removesuffix(
                "\n"
            )
        )
    else:
        table = Table(*map(str.upper, keys), "GPU-TIME", "IDLE", "CORE-TIME", "IDLE")
        table.say([*(row[key] for key in keys), *_cells(row, "gpu"), *_cells(row, "core")] for row in rows)


def _cells(row: Body, resource: str) -> list[str]:
    held, idle = row[f"{resource}_seconds"], row[f"idle_{resource}_seconds"]
    return [format_duration(held), f"{idle / held:.0%}" if held and idle is not None else NOTHING]

"""`lwj results`."""

import json
from collections.abc import Sequence

from lwj.client import Body, connect
from lwj.errors import LwjError, counted
from lwj.idset import IdSet
from lwj.kinds import Text
from lwj.options import Option
from lwj.sweeps import results
from lwj.units import format_duration
from lwj_cmd import job_text, selection
from lwj_cmd.command import JSON, RUN_AND_WATCH, Given, command
from lwj_cmd.job_text import NOTHING
from lwj_cmd.table import YELLOW, Styled, Table, shortened
from lwj_cmd.terminal import say, warn, write

_LONGEST_CELL = 40
_CODE_CHANGED = Styled("code changed", YELLOW)


@command(
    selection.OPERANDS,
    Option("sort", "order by a value, a parameter or time; -KEY reverses", Text("KEY")),
    JSON,
    Option("csv", "print CSV, for spreadsheets"),
    *selection.OPTIONS,
    section=RUN_AND_WATCH,
    place=6,
    examples={
        "lwj results -J tune --sort loss": "Compare the jobs of a sweep, the best first",
        "lwj results -J tune --csv > tune.csv": "Save them for a spreadsheet",
    },
)
def main(given: Given) -> None:
    """Compare jobs: their parameters, the values that they reported, their outcomes and times.

    A job reports values with lwj.report(loss=0.3) in Python, or with lwj report. A job that was run again
    is shown as its latest run. With no selection, every job is shown.
    """
    if given["json"] and given["csv"]:
        raise LwjError("--json and --csv are two formats; leave one out")
    chosen = selection.optional(given) or {"all": True}
    with connect() as client:
        rows = results.fetch(client, chosen)
    if "sort" in given:
        rows = results.sort(rows, given["sort"])
    if given["json"]:
        say("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]" if rows else "[]")
    elif given["csv"]:
        write(results.to_csv(rows).encode(errors="surrogateescape"))
    else:
        _say_table(rows)
    if changed := IdSet(row["id"] for row in rows if row["code_changed"]):
        cause = (
            f"the code changed while {counted(len(changed), 'job')} waited ({shortened(str(changed), 60)})"
        )
        warn(f"{given.prog}: warning: {cause}; lwj info names the files, and --snapshot freezes a checkout")


def _say_table(rows: Sequence[Body]) -> None:
    columns = results.columns(rows)
    has_notes = any(row["code_changed"] for row in rows)
    Table("ID", *columns, "OUTCOME", "TIME", *["NOTE"] * has_notes).say(
        [
            row["id"],
            *(_cell(row[group].get(name), is_measured=group == "values") for group, name in columns.values()),
            job_text.state(row["outcome"] or row["state"]),
            NOTHING if row["time"] is None else format_duration(row["time"]),
            *[_CODE_CHANGED if row["code_changed"] else ""] * has_notes,
        ]
        for row in rows
    )


def _cell(value: object, *, is_measured: bool) -> str:
    if value is None:
        return NOTHING
    return (
        f"{value:.6g}" if is_measured and isinstance(value, float) else shortened(str(value), _LONGEST_CELL)
    )

"""`lwj timeline`."""

import time
from collections.abc import Iterable
from pathlib import Path

from lwj.client import Body, connect
from lwj.errors import LwjError, quoted
from lwj.job import queries
from lwj.kinds import Duration, Text
from lwj.options import Option
from lwj_cmd import selection
from lwj_cmd.command import RUN_AND_WATCH, Given, command
from lwj_cmd.ranks import known
from lwj_cmd.terminal import say
from lwj_cmd.timeline import drawing
from lwj_cmd.timeline.allocations import Timeline, ranks_used_by

_OTHER_FORMATS = (".png", ".jpg", ".jpeg", ".pdf")


@command(
    selection.OPERANDS,
    Option("output", "write the picture to FILE (default: stdout)", Text("FILE"), letter="O", aliases=("o",)),
    Option("since", "only the last TIME, such as 12h", Duration()),
    *selection.OPTIONS,
    section=RUN_AND_WATCH,
    examples={
        "lwj timeline -O all.svg": "Draw every job that has run",
        "lwj timeline -O night.svg --since 12h": "Draw the last twelve hours",
    },
)
def main(given: Given) -> None:
    """Draw, as SVG, which job held which GPU and cores when, and how much sat idle.

    With no selection it draws every job that has run. With one, whatever other jobs held counts as idle.
    """
    if given.get("output", "").lower().endswith(_OTHER_FORMATS):
        raise LwjError(f"the picture is SVG, so it cannot be {quoted(given['output'])}; end the name in .svg")
    chosen = {"has_run": True} | (selection.optional(given) or {})
    now = time.time()
    with connect() as client:
        ranks = known(client, first_former=0)
        jobs: Iterable[Body] = queries.listings(client, chosen, strict=True)
        if all(rank.get("name") for rank in ranks):  # The instance is stopped.
            jobs = list(jobs)
            by_rank = {rank["rank"]: rank for rank in (*ranks_used_by(jobs), *ranks)}
            ranks = [by_rank[rank] for rank in sorted(by_rank)]
        timeline = Timeline(ranks, jobs, now - given["since"] if "since" in given else 0, now)
    if not timeline.runs:
        raise LwjError("no such job has run, so there is nothing to draw; lwj jobs lists them")
    picture = drawing.draw(timeline)
    if "output" in given:
        path = Path(given["output"])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{picture}\n", encoding="utf-8")
        say(timeline.summary())
    else:
        say(picture)

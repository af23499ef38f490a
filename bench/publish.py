"""Putting a full run into the manual."""

import re
from pathlib import Path

import chart
import rows_jobs
import rows_launch
from measure import Effort
from peers import Field

DOCS = Path(__file__).parents[1] / "docs"
PAGE, CHART = DOCS / "performance.md", DOCS / "performance.svg"
_FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)


def publish(report: str, effort: Effort) -> None:
    PAGE.write_text(_FIGURES.sub(lambda _: report, PAGE.read_text()))
    many, wide = rows_jobs.experiment(effort), rows_launch.experiment(effort)
    panels = {
        "One-task jobs a second (more is better)": _bars(many, descending=True),
        f"One job of {rows_launch.TASKS} tasks, in milliseconds (less is better)": _bars(
            wide, descending=False
        ),
    }
    CHART.write_text(chart.draw(panels))
    print(f"\nWrote {PAGE} and {CHART}.")


def _bars(field: Field, *, descending: bool) -> chart.Bars:
    names = sorted(field.contenders, key=lambda name: field[name].median, reverse=descending)
    return {name: field[name] for name in names} | dict.fromkeys(field.missing)

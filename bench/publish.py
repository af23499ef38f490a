"""Putting a full run into the manual, and its headline figures into the README."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import chart
import peers
import rows_jobs
import rows_launch
from measure import CORES, Effort
from peers import Field
from table import COLUMNS, Result, table_head, table_row

SOURCE = Path(__file__).parents[1]
README, PAGE = SOURCE / "README.md", SOURCE / "docs/reference/performance.md"
CHART = SOURCE / "docs/images/performance.svg"
_FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)


def publish(caption: str, results: list[Result], effort: Effort) -> None:
    many, wide = rows_jobs.experiment(effort), rows_launch.experiment(effort)
    _replace_figures(PAGE, _all_figures(caption, results))
    _replace_figures(README, _headline_figures(many, effort))
    panels = {
        "One-task jobs a second (more is better)": _bars(many, descending=True),
        f"One job of {rows_launch.TASKS} tasks, in milliseconds (less is better)": _bars(
            wide, descending=False
        ),
    }
    CHART.write_text(chart.draw(panels))
    print(f"\nWrote {README}, {PAGE} and {CHART}.")


def _replace_figures(page: Path, lines: Iterable[str]) -> None:
    figures = "\n".join(lines) + "\n\n"
    page.write_text(_FIGURES.sub(lambda _: figures, page.read_text()))


def _all_figures(caption: str, results: list[Result]) -> Iterator[str]:
    yield f"{caption}\n\n{table_head(COLUMNS)}"
    above = None
    for result in results:
        ours = result.work, result.ours
        yield table_row((*(("", "") if ours == above else ours), result.baseline, result.ratio))
        above = ours


def _headline_figures(field: Field, effort: Effort) -> Iterator[str]:
    counts = {rows_jobs.ARRAY: rows_jobs.JOBS, **peers.JOBS}
    yield "\n" + table_head(("Launcher", "Jobs in a run", f"Jobs a second, on {CORES} cores"))
    for name, samples in _bars(field, descending=True).items():
        if samples and name in counts:
            yield table_row((name, f"{effort.of(counts[name]):,}", f"{samples.median:,.0f}"))


def _bars(field: Field, *, descending: bool) -> chart.Bars:
    names = sorted(field.contenders, key=lambda name: field[name].median, reverse=descending)
    return {name: field[name] for name in names} | dict.fromkeys(field.missing)

"""Measure the lwj that is installed beside this Python, and print each figure beside its target."""

import argparse
import importlib
import os
import platform
import re
import sys
from pathlib import Path

from measure import CORES, ROWS, Effort, MissingError, Row, output
from table import COLUMNS, Result, table_head, table_row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the rows whose title holds one of these")
    parser.add_argument("--effort", type=float, default=1, help="the share of the work to do, such as 0.1")
    parser.add_argument("--full", action="store_true", help="add the peers and the million-job rows")
    parser.add_argument(
        "--patience", type=float, default=Effort.patience, help="seconds for the million to run"
    )
    parser.add_argument(
        "--publish", action="store_true", help="rewrite the figures in the README and the manual"
    )
    given = parser.parse_args()
    if given.publish and (given.words or not given.full):
        parser.error("--publish needs every row: give --full, and no words")

    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["LWJ_CONFIG"] = os.devnull
    for path in sorted(Path(__file__).parent.glob("rows_*.py")):
        importlib.import_module(path.stem)
    rows = [row for row in ROWS if given.full or not row.full]
    rows = [row for row in rows if not given.words or any(word in row.work for word in given.words)]
    if not rows:
        parser.error(f"no row's title holds any of {given.words}; --full adds more rows")

    effort = Effort(given.effort, given.full, given.patience)
    share = "" if effort.share == 1 else f", at an effort of {effort.share:g}"
    caption = f"{_machine()}{share}.\nMedians of alternating runs, with the lowest and the highest."
    print(f"{caption}\n\n{table_head((*COLUMNS, 'Target'))}", flush=True)
    results = []
    for row in rows:
        results.append(_measure(row, effort))
        print(table_row(results[-1]), flush=True)
    if given.publish:
        from publish import publish

        publish(caption, results, effort)


def _measure(row: Row, effort: Effort) -> Result:
    try:
        ours, baseline = row.measure(effort)
    except MissingError as error:
        return Result(row.work, "", f"{row.baseline}: missing ({error})", "", "")
    ratio = ours.median / baseline.median
    return Result(row.work, str(ours), f"{row.baseline}: {baseline}", f"{ratio:.2f}", row.result(ratio))


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 30
    disk = output("df", "--output=fstype", "/var/tmp").split()[-1]
    kernel = platform.release().partition("-")[0]
    hardware = f"{CORES} cores ({model[1] if model else platform.machine()}), {memory} GiB, {disk}"
    return f"{hardware}, Linux {kernel}, Python {platform.python_version()}"


if __name__ == "__main__":
    main()

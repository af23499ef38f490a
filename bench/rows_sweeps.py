"""What a sweep's bookkeeping costs: grids, provenance and reported values."""

import json
import subprocess
import sys
from contextlib import chdir, contextmanager
from pathlib import Path

from measure import CORES, Samples, alternate, instance, output, rate, require, row, run, scratch

REPORTER = """
import json, sys, time
from lwj import report
def microseconds(call, count=int(sys.argv[1])):
    began = time.perf_counter()
    for step in range(count):
        call(step)
    return (time.perf_counter() - began) * 1e6 / count
with open("/dev/null", "w") as null:
    printed = microseconds(lambda step: print("loss", 0.3, "step", step, file=null, flush=True))
print(json.dumps([microseconds(lambda step: report(loss=0.3, step=step)), printed]))
"""


@contextmanager
def checkout(files: int):
    with scratch() as folder:
        for number in range(files):
            path = Path(folder, f"package{number // 100}", f"module{number}.py")
            path.parent.mkdir(exist_ok=True)
            path.write_text(f"NUMBER = {number}\n")
        git = [require("git"), "-C", folder, "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
        for words in ("init", "add .", "-c gc.auto=0 commit -m files"):
            subprocess.run(
                [*git, *words.split()], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
        yield folder


def _submit_in_and_outside(files: int, effort):
    def submit_in(folder):
        with chdir(folder):
            return run("lwj", "submit", "--hold", "python3", "package0/module0.py")

    with checkout(files) as inside, scratch() as outside, instance():
        return alternate(lambda: submit_in(inside), lambda: submit_in(outside), effort.of(21))


@row("lwj submit in a checkout of 200 files", "outside git", at_most=1.25)
def small_checkout(effort):
    return _submit_in_and_outside(200, effort)


@row("lwj submit in a checkout of 50,000 files", "outside git", at_most=1.25, full=True)
def large_checkout(effort):
    return _submit_in_and_outside(effort.of(50_000), effort)


@row("Submitting a grid of a million", "an array of a million", at_most=1.1, full=True)
def large_grid(effort):
    rows = effort.of(1000)
    grid = ("--grid", f"a=1..{rows}", "--grid", "b=1..1000", "true", "{{a}}", "{{b}}")
    array = ("--array", f"1-{rows * 1000}", "true", "{{index}}")
    with instance():
        return alternate(
            lambda: run("lwj", "submit", "--hold", *grid), lambda: run("lwj", "submit", "--hold", *array), 3
        )


@row("Short jobs of a grid, with their script watched", "a plain array", at_least=0.9)
def grid_rate(effort):
    count = effort.of(1000 * CORES)
    grid = ("--grid", f"a=1..{count}", "/bin/true", "package0/module0.py", "{{a}}")
    array = ("--array", f"1-{count}", "true", "{{index}}")
    with checkout(200) as folder, instance(), chdir(folder):
        submit = ("lwj", "submit", "--wait")
        return alternate(
            lambda: rate(count, *submit, *grid), lambda: rate(count, *submit, *array), 5, "jobs/s"
        )


@row("lwj.report of two values", "printing them")
def report_call(effort):
    with instance():
        runs = [
            json.loads(output("lwj", "run", sys.executable, "-c", REPORTER, str(effort.of(100_000))))
            for _ in range(3)
        ]
    return tuple(Samples(list(values), "us") for values in zip(*runs, strict=True))

"""Output through `wreckrun`, into a reader that takes every byte, and from many short jobs."""

import os
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from measure import Samples, instance, rate, rotate, row, run, scratch
from usage import broker_pid, family, megabytes

_MEGABYTE = (b"x" * 99 + b"\n") * 10_000


def short_lines(effort):
    return [b"".join(b"%d\n" % number for number in range(effort.of(1_000_000)))]


def gigabyte(effort):
    return [_MEGABYTE] * effort.of(1000)


@contextmanager
def file_of(blocks: list[bytes]) -> Iterator[str]:
    with scratch() as folder, open(Path(folder, "file"), "wb") as file:
        file.writelines(blocks)
        file.flush()
        os.fsync(file.fileno())  # Or else it would be written back during the runs.
        yield file.name


def _compare(work, content, launcher, runs, at_most):
    @row(work, "cat FILE | cat", at_most=at_most)
    def through_wreckrun(effort):
        def pipeline(prefix, path):
            def milliseconds():
                run("lwj", "purge", "--all")  # Or else earlier runs' spools would be written back meanwhile.
                return run("sh", "-c", f'{prefix} cat "$0" | cat', path)

            return milliseconds

        with file_of(content(effort)) as path, instance():
            cases = {
                (prefix, file): pipeline(prefix, file)
                for prefix in (launcher, "")
                for file in (path, os.devnull)
            }
            times = rotate(cases, effort.of(runs))

        def less_start_up(prefix):
            start_up = statistics.median(times[prefix, os.devnull].values)
            return Samples([value - start_up for value in times[prefix, path].values], "ms")

        return less_start_up(launcher), less_start_up("")


_compare("Output of a million short lines", short_lines, "wreckrun", 21, at_most=2)
_compare("Output of a million short lines, with -l", short_lines, "wreckrun -l", 21, at_most=4)
_compare("Output of 1 GB", gigabyte, "wreckrun", 5, at_most=2)
_compare("Output of 1 GB, with -l", gigabyte, "wreckrun -l", 5, at_most=4)


@cache
def short_jobs(effort) -> dict[str, Samples]:
    """The silent jobs run the same program, so that only the line makes a difference."""
    count = effort.of(5000)

    def array(*words):
        return lambda: rate(count, "lwj", "submit", "--wait", f"--array=1-{count}", *words)

    with scratch() as folder, instance():
        cases = {
            "silent": array("/bin/echo", "-n"),
            "line": array("/bin/echo", "a line"),
            "file": array("-O", folder + "/{{id}}.out", "/bin/echo", "a line"),
        }
        return rotate(cases, 5, "jobs/s")


@row("Jobs that print one line", "silent ones", at_least=0.85)
def one_line(effort):
    return short_jobs(effort)["line"], short_jobs(effort)["silent"]


@row("Jobs that print one line, each to its -O file", "silent ones", at_least=0.85)
def one_line_to_a_file(effort):
    return short_jobs(effort)["file"], short_jobs(effort)["silent"]


@row("Output of 1 GB, with -l: peak memory of wreckrun and the instance", "budget", at_most=1)
def peak_memory(effort):
    size = effort.of(1000) * len(_MEGABYTE)
    command = ["wreckrun", "-l", "sh", "-c", f"yes {'x' * 99} | head -c {size}; cat"]
    with instance(), subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as wreckrun:
        while size > 0 and (block := wreckrun.stdout.read1(1 << 20)):
            size -= len(block)
        peak = megabytes(str(wreckrun.pid), *family(broker_pid())[:2], peak=True)
        wreckrun.communicate()
    return Samples([peak], "MB"), Samples([128], "MB")

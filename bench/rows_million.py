"""An instance with a million jobs, waiting or ended, in turn with one that has none."""

import subprocess
import time
from functools import cache
from pathlib import Path

from measure import CORES, Samples, alternate, array_rate, at, instance, output, row, run, scratch
from usage import broker_pid, megabytes

from lwj.client import connect

MILLION = 1_000_000


@cache
def waiting(effort):
    """Each of the million wants both cores, of which a sleeper has one."""
    count = effort.of(MILLION)

    def compare(*command):
        return alternate(at(crowded, lambda: run(*command)), at(empty, lambda: run(*command)), effort.of(21))

    with instance("--cores", "2") as empty:
        run("lwj", "submit", "sleep", "3600")
        with instance("--cores", "2") as crowded:
            run("lwj", "submit", "sleep", "3600")
            before = megabytes(broker_pid())
            seconds = run("lwj", "submit", "--array", f"1-{count}", "-c", "2", "/bin/true") / 1000
            results = {
                "jobs": compare("lwj", "jobs"),
                "urgent": compare("wreckrun", "--priority", "1", "/bin/true"),
            }
            grown = (megabytes(broker_pid(), peak=True) - before) * (1 << 20)
    memory = Samples([grown / count], "bytes", f"submitted in {seconds:.1f} s")
    return results | {"memory": (memory, Samples([500], "bytes"))}


@cache
def ended(effort):
    """The million run for as long as `effort.patience` allows, and the rest are cancelled."""
    count, sample = effort.of(MILLION), effort.of(2000 * CORES)
    with scratch() as aged_state, scratch() as empty_state:
        with instance(state=aged_state) as aged:
            empty_size = _disk_bytes(aged_state)
            ids = output("lwj", "submit", "--array", f"1-{count}", "/bin/true")
            ran = _let_run(ids, effort.patience * effort.share)
            size = _disk_bytes(aged_state) - empty_size
            if ran < count:
                subprocess.run(["lwj", "cancel", ids], capture_output=True)  # The last may just have ended.
            with instance() as young:
                in_turn = [at(uri, lambda: array_rate(sample)) for uri in (aged, young)]
                rates = alternate(*in_turn, 7, "jobs/s")
        restarts = alternate(lambda: _restart(aged_state), lambda: _restart(empty_state), effort.of(7))
    # The rows of the jobs that still waited are laid to those that ran.
    disk = Samples([size / ran], "bytes", f"{ran:,} ran and {count - ran:,} were cancelled")
    return {"disk": (disk, Samples([1000], "bytes")), "rate": rates, "restart": restarts}


def _let_run(ids: str, seconds: float) -> int:
    """Returns how many jobs have succeeded by the end of that time."""
    deadline = time.monotonic() + seconds
    with connect() as client:
        stream = client.stream("job.wait", {"jobs": {"ids": ids}, "progress": True})
        progress = next((each for each in stream if time.monotonic() > deadline), None) or stream.finish()
    return progress["ended"] - progress["failed"]


def _disk_bytes(folder: str) -> int:
    return sum(path.stat().st_blocks * 512 for path in Path(folder).rglob("*"))


def _restart(state: str) -> float:
    """Milliseconds until a job has run in the resumed instance."""
    began = time.perf_counter()
    with instance(state=state):
        return (time.perf_counter() - began) * 1000


def _declare(work, baseline, experiment, name, **target):
    row(work, baseline, full=True, **target)(lambda effort: experiment(effort)[name])


_declare("A million jobs waiting: the broker's memory for each", "budget", waiting, "memory", at_most=1)
_declare("A million jobs waiting: lwj jobs", "none waiting", waiting, "jobs", at_most=2)
_declare("A million jobs waiting: wreckrun --priority 1", "none waiting", waiting, "urgent", at_most=2)
_declare("A million jobs ended: disk for each", "budget", ended, "disk", at_most=1)
_declare("A million jobs ended: the rate of more", "a new instance", ended, "rate", at_least=0.9)
_declare("A million jobs ended: a restart and one job", "an empty instance", ended, "restart", at_most=2)

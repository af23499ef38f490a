"""Speed is guarded without timing: a short job of an array may cost only so many Python calls.

A call counts if lwj makes it or takes it, so a library's insides, which vary with its version, do not.
"""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

JOBS = 1000
# Each is about a tenth above what was last measured. Lower it when the path gets shorter.
CEILINGS = {"lwj_broker": 62, "lwj_shell": 139}

COUNTER = """
import mmap, sys, threading, time

# Python 3.12 and later make no call for these.
INLINED = {"<listcomp>", "<dictcomp>", "<setcomp>"}

def is_lwj(frame):
    return frame is not None and frame.f_globals.get("__name__", "").startswith("lwj")

def count(frame, event, _argument):
    if event == "call" and frame.f_code.co_name not in INLINED and (is_lwj(frame) or is_lwj(frame.f_back)):
        calls[0] += 1

def slowed(clock):
    start = clock()
    return lambda: start + (clock() - start) / 100

for program in {"lwj_broker", "lwj_shell"}.intersection(sys.orig_argv):
    with open(f"{sys.prefix}/{program}.calls", "r+b") as file:
        calls = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")
    # The size of a batch follows from how long jobs take. By a slow clock they are short under any load.
    time.time, time.monotonic = slowed(time.time), slowed(time.monotonic)
    threading.setprofile(count)
    sys.setprofile(count)
"""


def make_counting_python(folder):
    """A virtual environment with this one's packages, whose brokers and shells count their calls."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (packages / "call_counter.py").write_text(COUNTER)
    borrow = f"site.addsitedir({sysconfig.get_path('purelib')!r})"
    (packages / "call_counter.pth").write_text(f"import site; {borrow}; import call_counter\n")
    for program in CEILINGS:
        (folder / f"{program}.calls").write_bytes(bytes(8))
    return folder / "bin/python"


@pytest.fixture(scope="module")
def calls_per_job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("counting")
    (folder / "one-shell.toml").write_text("instance.shells = 1\n")
    options = ["--detach", "--cores=1", "--gpus=0", f"--config={folder}/one-shell.toml"]
    start = [make_counting_python(folder), "-m", "lwj_cmd", "start", *options]
    uri = subprocess.check_output(start, text=True).strip()

    def lwj(*words):
        subprocess.run(["lwj", *words], env={"PATH": os.environ["PATH"], "FLUX_URI": uri}, check=True)

    def calls_after_array(size):
        lwj("submit", "--wait", f"--array=1-{size}", "true")
        return {p: int.from_bytes((folder / f"{p}.calls").read_bytes(), sys.byteorder) for p in CEILINGS}

    try:
        before = calls_after_array(50)  # This takes the start and the late imports out of the count.
        after = calls_after_array(JOBS)
    finally:
        lwj("stop", "--force")
    return {program: (after[program] - before[program]) / JOBS for program in CEILINGS}


@pytest.mark.parametrize("program", CEILINGS)
def test_short_job_costs_few_calls(calls_per_job, program):
    calls, ceiling = calls_per_job[program], CEILINGS[program]
    print(f"{program}: {calls:.1f} calls for each job")
    assert calls <= ceiling
    assert calls >= ceiling / 2, "either the counter misses calls, or it is time to lower the ceiling"

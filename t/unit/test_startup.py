"""A command's start-up is its imports, so the usual paths load nothing but lwj, msgpack and C modules."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Runs a script without `site`, whose .pth files may load anything, and lists the modules written in Python.
PROBE = """
import os, sys, msgpack, __future__
before = set(sys.modules)
def report(code, exit=os._exit):
    for name, module in sys.modules.items():
        if name not in before and getattr(module, "__file__", "").endswith(".py"):
            os.write(2, f"loaded {name}\\n".encode())
    exit(code)
os._exit = report
del sys.argv[0]
exec(open(sys.argv[0]).read())
"""


def packages_loaded_by(program, *arguments):
    ran = subprocess.run(
        [sys.executable, "-S", "-P", "-c", PROBE, shutil.which(program), *arguments],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
    return {line.split()[1].split(".")[0] for line in ran.stderr.splitlines() if line.startswith("loaded ")}


@pytest.mark.parametrize(
    "command",
    [
        "wreckrun true",
        "wreckrun -n 2 -l echo hello",
        "kvs get answer",
        "lwj submit true",
        "lwj submit --array 1-3 --wait true",
        "lwj last",
        "lwj jobs",
    ],
)
def test_usual_path_loads_only_our_own_python(instance, command):
    subprocess.run(["kvs", "put", "answer=42"], check=True)
    subprocess.run(["wreckrun", "true"], stdin=subprocess.DEVNULL, check=True)
    assert packages_loaded_by(*command.split()) == {"lwj", "lwj_cmd"}


def test_so_does_the_way_to_the_default_instance(monkeypatch):
    monkeypatch.delenv("FLUX_URI", raising=False)
    try:
        starting, finding = (packages_loaded_by("lwj", "submit", "true") for _ in range(2))
    finally:
        subprocess.run(["lwj", "stop", "--force"], check=True)
    assert finding == {"lwj", "lwj_cmd"}
    # The broker is spawned through ctypes, and what that imports differs from one Python to the next.
    listing = [sys.executable, "-S", "-c", "import ctypes, sys; print(*sys.modules)"]
    assert starting <= finding | set(subprocess.check_output(listing, text=True).split())


# Runs a script, and has Ctrl-C arrive as a module is about to be imported.
INTERRUPTER = """
import signal, sys, weakref
_, module, where, *sys.argv = sys.argv
def interrupt(*_):
    signal.raise_signal(signal.SIGINT)
class Finder:
    def find_spec(self, name, *_):
        if name == module:
            interrupt() if where == "import" else weakref.finalize(Finder(), interrupt)
sys.meta_path.insert(0, Finder())
exec(open(sys.argv[0]).read())
"""


@pytest.mark.parametrize("program", ["lwj", "kvs", "wreckrun"])
@pytest.mark.parametrize(
    ("module", "where"),
    [("lwj_cmd", "import"), ("lwj_cmd.main", "import"), ("lwj", "import"), ("lwj", "callback")],
)
def test_ctrl_c_during_start_up_is_quiet(program, module, where):
    script = Path(__file__).parents[2] / "cmd/bin" / program
    argv = [sys.executable, "-P", "-c", INTERRUPTER, module, where, script, "--help"]
    ran = subprocess.run(argv, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, ran.stderr) == (130, "", "")

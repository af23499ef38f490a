"""The warm pool of `lwj.Executor`, against the standard library's, Ray and Dask."""

import importlib.util
import json
import subprocess
import sys
from functools import cache
from pathlib import Path

from measure import MissingError, Samples, instance, output, require, row

CALLS = 10_000
ARRAY_BYTES = 10**9
RUNS = 3
UNITS = {"rate": "calls/s", "round trip": "us", "array": "ms"}
TITLES = {"stdlib": "ProcessPoolExecutor", "ray": "Ray", "dask": "Dask"}
MODULES = {"ray": "ray", "dask": "distributed"}
PEERS_CALLS = 2000
# They look for their address and for clouds, so each gets a network with only loopback, and its own pids.
_ISOLATED = (
    *("unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"),
    *("sh", "-c", 'ip link set lo up && "$@"', "sh"),
)


def _require(*modules):
    for module in modules:
        if not importlib.util.find_spec(module):
            raise MissingError(f"pip install {module}")


def _require_peer(peer):
    _require(MODULES[peer])
    require(_ISOLATED[0])
    if subprocess.run([*_ISOLATED, "true"], stderr=subprocess.DEVNULL).returncode:
        raise MissingError(f"{TITLES[peer]} is run in a network namespace, and none can be made")


@cache
def experiment(effort, peer):
    """By figure, lwj's samples and the peer's. Each run is a new program."""
    _require("cloudpickle", "numpy")
    if peer in MODULES:
        _require_peer(peer)
    script = str(Path(__file__).with_name("python_calls.py"))
    size = str(0 if peer in MODULES else effort.of(ARRAY_BYTES))
    runs = {"lwj": [], peer: []}
    with instance("--cores", "2"):
        for name in [*runs] * RUNS:
            under, calls = (_ISOLATED, PEERS_CALLS) if name in MODULES else ((), CALLS)
            printed = output(*under, sys.executable, script, name, str(effort.of(calls)), size)
            runs[name].append(json.loads(printed.splitlines()[-1]))
    return {
        figure: tuple(Samples([run[figure] for run in each], UNITS[figure]) for each in runs.values())
        for figure in runs[peer][0]
    }


def _row(work, figure, peer, **target):
    title = TITLES[peer] + f", {PEERS_CALLS:,} calls" * (peer in MODULES and figure == "rate")
    row(work, title, full=peer in MODULES, **target)(lambda effort: experiment(effort, peer)[figure])


_PIPELINED = f"{CALLS:,} empty Python calls at once, on a pool of two"
_ROUND_TRIP = "One empty Python call and its result"
_row(_PIPELINED, "rate", "stdlib", at_least=0.75)
_row(_PIPELINED, "rate", "ray", at_least=3)
_row(_PIPELINED, "rate", "dask")
_row(_ROUND_TRIP, "round trip", "stdlib")
_row(_ROUND_TRIP, "round trip", "ray", at_most=0.5)
_row(_ROUND_TRIP, "round trip", "dask")
_row("A Python call that returns a NumPy array of 1 GB", "array", "stdlib", at_most=2)

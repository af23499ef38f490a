"""python -m simulation FIRST_SEED COUNT, with t/ on PYTHONPATH."""

import gc
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

from supervisor import private_environment

from .simulation import SimulationError, simulator

first, count = map(int, sys.argv[1:])
with (
    tempfile.TemporaryDirectory() as root,
    mock.patch.dict(os.environ, private_environment(Path(root)), clear=True),
    simulator() as simulate,
):
    gc.freeze()  # Each seed leaves much to collect, and the imported modules need not be searched.
    gc.set_threshold(50_000)
    try:
        for seed in range(first, first + count):
            simulate(seed)
    except SimulationError as error:
        sys.exit(str(error))
print(f"seeds {first} to {first + count - 1} pass")

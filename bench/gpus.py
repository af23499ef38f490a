"""Instances on the stand-in for NVIDIA's driver, which `t/fake_nvml.c` describes."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from measure import instance, require, scratch

SOURCE = Path(__file__).parent.parent / "t" / "fake_nvml.c"


@contextmanager
def with_driver(gpus, *options):
    """Yields the instance's URI, and the folder from which the driver reads its answers."""
    with scratch() as folder:
        library = f"{folder}/libnvidia-ml.so.1"
        subprocess.run([require("cc"), "-O2", "-shared", "-fPIC", SOURCE, "-o", library], check=True)
        Path(folder, "gpus").write_text("80 0 H100\n" * gpus)
        variables = {"FAKE_NVML": folder, "LD_LIBRARY_PATH": folder, "LWJ_LOCK_DIR": f"{folder}/locks"}
        with mock.patch.dict(os.environ, variables):
            os.environ.pop("LWJ_HIDE_GPU_DRIVER", None)
            with instance(*options) as uri:
                yield uri, Path(folder)

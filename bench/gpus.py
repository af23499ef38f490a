"""Instances on the stand-in for NVIDIA's driver, which `t/fake_nvml.c` describes."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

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
        with instance(*options, under=["env", *map("=".join, variables.items())]) as uri:
            yield uri, Path(folder)

"""Keeping the commands of `lwj slurm` apart from a real Slurm's, so that neither gets the other's ids."""

import os
from collections.abc import Mapping

FOLDER_PREFIX = "slurm-front-"  # Of the folder that `lwj slurm` puts on PATH.
BASH_ENV_FILE = "bash_env"  # In that folder.

# With this for their configuration, Slurm's own commands fail at once.
_NO_CLUSTER = os.devnull
_REAL_CONF = "LWJ_SLURM_CONF"


def with_front(environ: Mapping[str, str], folder: str) -> dict[str, str]:
    """For a job of the front, whose script may change PATH, or name a command by its path."""
    real = without_front(environ)
    kept = {_REAL_CONF: real["SLURM_CONF"]} if "SLURM_CONF" in real else {}
    return real | kept | {"PATH": f"{folder}:{real.get('PATH', os.defpath)}", "SLURM_CONF": _NO_CLUSTER}


def without_front(environ: Mapping[str, str]) -> dict[str, str]:
    """For running Slurm's own commands."""
    real = dict(environ)
    if "PATH" in real:
        folders = real["PATH"].split(":")
        real["PATH"] = ":".join(each for each in folders if not is_front(each))
    conf = real.pop(_REAL_CONF, None)
    if real.get("SLURM_CONF") == _NO_CLUSTER:
        del real["SLURM_CONF"]
        if conf is not None:
            real["SLURM_CONF"] = conf
    return real


def is_front(folder: str) -> bool:
    return os.path.basename(folder).startswith(FOLDER_PREFIX)

"""Refusing a batch script, whose `#SBATCH` lines ask for resources that its job would not get."""

from __future__ import annotations

import os

from lwj.errors import LwjError, quoted

_SUBMITTERS = {"#SBATCH": "lwj slurm sbatch", "#BSUB": "bsub", "#PBS": "qsub"}
_HEADER_BYTES = 16 << 10
_COMPILED = b"\x7fELF"
_RUNNING_BATCH_SCRIPT = "slurm_script"  # Its `$0`. Slurm has read its lines already.


def check_program(program: str, folder: str, search_path: str) -> None:
    """`folder` is looked in last, for `sbatch job.sh` finds its script there."""
    if os.path.basename(program) == _RUNNING_BATCH_SCRIPT or program == os.environ.get("LWJ_SCRIPT"):
        return
    for place in [""] if "/" in program else [*search_path.split(os.pathsep), ""]:
        path = os.path.join(folder, place, program)
        if os.path.isfile(path):
            check_header(_start_of(path), program, f"; to ignore them, run it as {quoted(f'bash {program}')}")
            return


def check_header(text: str, source: str, last_resort: str = "") -> None:
    """As for the batch systems, only the lines before the first command count."""
    for line in text[:_HEADER_BYTES].split("\n"):
        word = (line.split(maxsplit=1) or ["#"])[0]
        if word in _SUBMITTERS:
            cause = f"{quoted(source)} has {word} lines, which lwj does not read"
            ways = f"give lwj's options in their place, or submit it with {_SUBMITTERS[word]}"
            raise LwjError(f"{cause}; {ways}{last_resort}")
        if not word.startswith("#"):
            return


def _start_of(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            start = file.read(_HEADER_BYTES)
    except OSError:
        return ""  # The job will say why it cannot run.
    return "" if start.startswith(_COMPILED) else start.decode(errors="replace").removeprefix("\ufeff")

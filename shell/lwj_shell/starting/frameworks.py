"""The variables with which JAX and TensorFlow fit into a share of a GPU. Both would take most of it at once.

PyTorch takes only what it needs, and versions before 2.10 refuse to start with a cap in their variable.
"""

from __future__ import annotations

from collections.abc import Mapping

from lwj.units import MILLI

JAX_FRACTION, TENSORFLOW_GROWTH = "XLA_PYTHON_CLIENT_MEM_FRACTION", "TF_FORCE_GPU_ALLOW_GROWTH"
_JAX_NEWER_FRACTION = "XLA_CLIENT_MEM_FRACTION"  # JAX fails if both are set.
_CONTEXT_BYTES = 1 << 30  # CUDA's own memory lies outside JAX's fraction.


def caps(thousandths: int, memory: int | None) -> dict[str, str]:
    """For a task that has this share of a GPU, which comes to so many bytes."""
    if thousandths >= MILLI:
        return {}
    usable = max(1 - _CONTEXT_BYTES / memory, 0.5) if memory else 0.9
    return {JAX_FRACTION: f"{usable * thousandths / MILLI:.4g}", TENSORFLOW_GROWTH: "true"}


def unless_set(variables: Mapping[str, str], environ: Mapping[bytes, bytes]) -> dict[str, str]:
    chosen = {JAX_FRACTION} if _JAX_NEWER_FRACTION.encode() in environ else set()
    return {
        name: value for name, value in variables.items() if not (name.encode() in environ or name in chosen)
    }


def set_by_lwj(environ: Mapping[str, str]) -> list[str]:
    """Those of a submitter's variables that were made for the job in which it ran."""
    try:
        made = caps(round(float(environ["LWJ_GPU_FRACTION"]) * MILLI), int(environ.get("LWJ_GPU_MEM", 0)))
    except (KeyError, ValueError, OverflowError):
        return []
    return [name for name, value in made.items() if environ.get(name) == value]

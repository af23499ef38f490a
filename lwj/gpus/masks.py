"""The variables that limit a process to some GPUs: what a task is given, and what an inherited one means."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

NVIDIA = "nvidia"
AMD = "amd"

FAKE_PREFIX = "fake-"  # Starts the names of pretended GPUs on a host that has real ones.

CUDA_MASK = "CUDA_VISIBLE_DEVICES"
CUDA_ORDER = "CUDA_DEVICE_ORDER"
BY_BUS = "PCI_BUS_ID"
ROCR_MASK = "ROCR_VISIBLE_DEVICES"
HIP_MASK = "HIP_VISIBLE_DEVICES"
# The mask that lwj made for a task and, after a space, the one that its submitter had, if any.
MASK_ORIGIN = "LWJ_GPU_MASKS"


def gpu_variables(names: Sequence[str], vendor: str) -> dict[str, str | None]:
    """Return the variables that leave a task exactly the GPUs `names`. None means: unset it."""
    mask = ",".join(names)
    if vendor == AMD:
        # An empty mask hides the GPUs only if it is ROCR's, and Ray refuses that one without HIP's.
        if not names:
            return {ROCR_MASK: "", HIP_MASK: "", CUDA_MASK: ""}
        # verl refuses ROCR's mask beside another, and Ray refuses it alone. Older HIPs take only numbers.
        chosen = HIP_MASK if all(map(str.isdecimal, names)) else ROCR_MASK
        return {ROCR_MASK: None, HIP_MASK: None, CUDA_MASK: None, chosen: mask}
    variables = {CUDA_MASK: mask, ROCR_MASK: None, HIP_MASK: None}
    if names:
        # By default CUDA numbers GPUs fastest first; the driver and nvidia-smi number them by bus.
        variables[CUDA_ORDER] = BY_BUS
    return variables


def mask_vendor(environ: Mapping[str, str]) -> str:
    """Guess whose GPUs the masks in `environ` name, for a host where no driver tells."""
    # Slurm sets both masks alike, whatever the GPUs.
    for_amd = HIP_MASK in environ or environ.get(ROCR_MASK) not in (None, environ.get(CUDA_MASK))
    return AMD if for_amd else NVIDIA


def visible_gpus(environ: Mapping[str, str], vendor: str) -> tuple[str, ...] | None:
    """Return the names of the GPUs that the masks in `environ` leave, or None if there is no mask."""
    if vendor != AMD:
        return _names(environ[CUDA_MASK]) if CUDA_MASK in environ else None
    inner = environ.get(HIP_MASK, environ.get(CUDA_MASK))
    if ROCR_MASK not in environ:
        return None if inner is None else _names(inner)
    outer = _names(environ[ROCR_MASK])
    if inner is None or _names(inner) == outer:
        return outer
    by_position = {str(position): name for position, name in enumerate(outer)}
    return tuple(by_position[position] for position in _names(inner) if position in by_position)


def mask_origin(names: Sequence[str], submitters: Sequence[str] | None) -> str:
    """Return the value of `MASK_ORIGIN` for a task that is given the GPUs `names`."""
    return ",".join(names) + ("" if submitters is None else f" {','.join(submitters)}")


def users_mask(environ: Mapping[str, str]) -> tuple[str, ...] | None:
    """Return the GPUs that the user allows. A task's own mask is no limit on the jobs that it submits."""
    if not _has_tasks_mask(environ):
        return visible_gpus(environ, mask_vendor(environ))
    _, had_mask, submitters = environ[MASK_ORIGIN].partition(" ")
    return _names(submitters) if had_mask else None


def users_order(environ: Mapping[str, str]) -> str:
    """Return the `CUDA_DEVICE_ORDER` of `users_mask`, empty for CUDA's default."""
    return BY_BUS if _has_tasks_mask(environ) else environ.get(CUDA_ORDER, "")


def _has_tasks_mask(environ: Mapping[str, str]) -> bool:
    made = environ.get(MASK_ORIGIN, "").partition(" ")[0]
    return MASK_ORIGIN in environ and visible_gpus(environ, mask_vendor(environ)) == _names(made)


def _names(mask: str) -> tuple[str, ...]:
    names: dict[str, None] = {}
    for word in mask.split(","):
        name = word.strip()
        # As in CUDA, the list ends at an entry that is no device. Older Slurms write NoDevFiles for none.
        if not name or name.startswith("-") or name == "NoDevFiles":
            break
        names[name] = None
    return tuple(names)

"""What a user's mask means to CUDA, in the numbers of the driver.

The driver numbers GPUs by bus. Unless `CUDA_DEVICE_ORDER` says the same, CUDA puts the fastest first, and
only CUDA knows which that is. It reads its variables once, so this module asks it as a program of its own.
"""

import ctypes
import os
import subprocess
import uuid
from collections.abc import Sequence
from functools import cache
from itertools import takewhile

from lwj.errors import LwjError
from lwj.gpus.device import Gpu
from lwj.gpus.masks import BY_BUS, CUDA_MASK, CUDA_ORDER
from lwj.isolated import python_command

_LIBRARY = "libcuda.so.1"
_NO_LIBRARY = os.EX_UNAVAILABLE
_TIMEOUT_SECONDS = 30


def translate(mask: Sequence[str], order: str, gpus: Sequence[Gpu]) -> list[str]:
    """`gpus` are all that the driver has. `order` is the user's `CUDA_DEVICE_ORDER`, empty if unset."""
    # CUDA stops at an entry that is no GPU. A first one is kept, so that a refusal can name it.
    valid = list(takewhile(lambda name: any(gpu.answers_to(name) for gpu in gpus), mask))
    if not valid:
        return list(mask[:1])
    is_mixed = len({gpu.model for gpu in gpus}) > 1 and all(gpu.name.isdecimal() for gpu in gpus)
    if order == BY_BUS or not is_mixed or not any(map(str.isdecimal, valid)):
        return valid
    uuids = _fastest_first()
    if uuids is None and not order:  # Nothing here uses CUDA, so the numbers can only be the driver's.
        return valid
    numbers = {gpu.uuid: gpu.name for gpu in gpus}
    if uuids is None or set(uuids) != numbers.keys():
        cause = "the GPUs here differ, and CUDA does not tell which of them your mask means"
        raise LwjError(f"{cause}; set {CUDA_ORDER}={BY_BUS}, or name them by UUID")
    return [numbers[uuids[int(name)]] if name.isdecimal() else name for name in valid]


@cache
def _fastest_first() -> list[str] | None:
    """The UUIDs. None if CUDA is not installed, and none if it fails."""
    environ = {name: value for name, value in os.environ.items() if name not in (CUDA_MASK, CUDA_ORDER)}
    command = python_command("lwj.gpus.cuda_masks")
    try:
        asked = subprocess.run(command, env=environ, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return []
    return None if asked.returncode == _NO_LIBRARY else asked.stdout.split()


def _print_uuids() -> int:
    try:
        cuda = ctypes.CDLL(_LIBRARY)
    except OSError:
        return _NO_LIBRARY
    count, device, identity = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return 1
    for ordinal in range(count.value):
        if cuda.cuDeviceGet(ctypes.byref(device), ordinal) or cuda.cuDeviceGetUuid(identity, device):
            return 1
        print(f"GPU-{uuid.UUID(bytes=identity.raw)}")
    return 0


if __name__ == "__main__":
    raise SystemExit(_print_uuids())

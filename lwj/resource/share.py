"""A task's own part of its job's resources, which an instance started as that task then owns."""

from __future__ import annotations

from typing import NamedTuple

from lwj.errors import LwjError
from lwj.resource.inventory import Gpu

SHARE_VARIABLE = "LWJ_SHARE"
_SEPARATORS_TO_SPACES = str.maketrans(",/", "  ")


class Share(NamedTuple):
    millicores: int
    memory: int
    gpus: tuple[Gpu, ...]
    vendor: str

    def encode(self) -> str:
        return f"{self.millicores}:{self.memory}:{self.vendor}:{','.join(map(_encode_gpu, self.gpus))}"

    @classmethod
    def decode(cls, text: str) -> Share:
        try:
            millicores, memory, vendor, gpus = text.split(":", 3)
            devices = tuple(map(_decode_gpu, gpus.split(","))) if gpus else ()
            return cls(int(millicores), int(memory), devices, vendor)
        except ValueError:
            raise LwjError(f"{SHARE_VARIABLE}={text!r} was not written by lwj; unset it") from None


def _encode_gpu(gpu: Gpu) -> str:
    """The name comes last, for it may hold a slash."""
    model = (gpu.model or "").translate(_SEPARATORS_TO_SPACES)
    return f"{gpu.share}/{gpu.memory or ''}/{model}/{gpu.name}"


def _decode_gpu(text: str) -> Gpu:
    share, memory, model, name = text.split("/", 3)
    return Gpu(name, int(memory) if memory else None, model or None, share=int(share))

"""What one rank owns. The scheduler allocates it, and the rank's shell turns indexes into names."""

from collections.abc import Sequence
from typing import NamedTuple

from lwj.gpus.device import Gpu
from lwj.gpus.masks import NVIDIA
from lwj.messages.packing import message

__all__ = ["Gpu", "Inventory"]


@message("Inventory", gpus=Gpu)
class Inventory(NamedTuple):
    rank: int
    host: str
    cores: int
    mem: int
    cpus: tuple[int, ...] = ()  # Core i is CPU `cpus[i % len(cpus)]`: more may be declared than exist.
    gpus: tuple[Gpu, ...] = ()
    vendor: str = NVIDIA
    gpu_source: str = ""  # How the GPUs were found, or why there are none.
    placeholders: bool = False  # No driver and no inventory: any number of GPUs may be pretended.
    name: str = ""  # Only a worker has one.
    lifetime: float = float("inf")  # For how many seconds from now it can run jobs.

    @property
    def label(self) -> str:
        """What messages call the rank."""
        return f"worker {self.name}" if self.name else f"rank {self.rank}"

    @property
    def has_real_gpus(self) -> bool:
        """Whether the driver found them, so that other users of the host may want them too."""
        return any(gpu.uuid for gpu in self.gpus)

    def gpu(self, index: int, mask: Sequence[str] | None) -> Gpu:
        """A placeholder has the name at that place in the submitter's `mask`, or else its index."""
        if self.placeholders:
            return Gpu(mask[index] if mask and index < len(mask) else str(index))
        return self.gpus[index] if index < len(self.gpus) else Gpu(str(index))

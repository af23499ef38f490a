"""What one rank owns. The scheduler allocates it, and the rank's shell turns indexes into names."""

from typing import NamedTuple

from lwj.gpus.masks import NVIDIA
from lwj.messages.packing import message
from lwj.units import MILLI


class Gpu(NamedTuple):
    name: str  # Opaque: it goes into a task's mask as it stands.
    memory: int | None = None
    model: str | None = None
    uuid: str | None = None  # Set for a real GPU, which other instances may want too.
    number: str | None = None  # What a mask calls it by position, where `name` is a UUID.
    share: int = MILLI  # Thousandths of the physical GPU: fewer where a parent job has a share of it.

    def answers_to(self, name: str) -> bool:
        """Whether an entry of a mask means this GPU. The start of a UUID is enough, as in CUDA."""
        is_start_of_uuid = "-" in name and self.uuid is not None and self.uuid.startswith(name)
        return is_start_of_uuid or name in (self.name, self.number)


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

    @property
    def has_real_gpus(self) -> bool:
        """Whether the driver found them, so that other users of the host may want them too."""
        return any(gpu.uuid for gpu in self.gpus)

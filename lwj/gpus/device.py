"""One GPU, as a driver or a discovery script describes it."""

from typing import NamedTuple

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

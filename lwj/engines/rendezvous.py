"""How brokers find each other without PMI: each publishes its contact details where all can read them."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path

from lwj.errors import LwjError

FIRST, OTHER, POD = "first", "other", "pod"
ABANDONED = "abandoned"


def invitation(role: str, size: int, place: str) -> str:
    """The value of `RENDEZVOUS_VARIABLE`."""
    return f"{role}:{size}:{place}"


class Rendezvous(ABC):
    """A `Bootstrap` for one broker on each node."""

    timeout: float
    longest_pause: float

    def __init__(self, rank: int, size: int) -> None:
        self.rank = rank
        self.size = size
        self.neighbours: Sequence[int] = [rank]
        self._round = 0

    @abstractmethod
    def publish(self, round_number: int, contact: bytes) -> None: ...

    @abstractmethod
    def contacts(self, round_number: int, wanted: Iterable[int]) -> Mapping[int, bytes] | None:
        """None until every rank has published its contact."""

    def exchange(self, contact: bytes, wanted: Iterable[int]) -> dict[int, bytes]:
        self._round += 1
        wanted = list(wanted)
        self.publish(self._round, contact)
        began = time.monotonic()
        while (contacts := self.contacts(self._round, wanted)) is None:
            waited = time.monotonic() - began
            if waited > self.timeout:
                raise LwjError(f"not all of the {self.size} nodes started a broker in {self.timeout} s")
            time.sleep(min(0.01 + waited / 10, self.longest_pause))
        return dict(contacts)

    def close(self) -> None:  # noqa: B027
        """The contacts go with the folder or the pods."""


class FolderRendezvous(Rendezvous):
    """In a folder that the nodes share. Ranks above 0 go to whoever claims them first."""

    timeout = 600
    longest_pause = 1

    def __init__(self, size: int, folder: Path, *, is_first: bool) -> None:
        self._folder = folder
        if not folder.is_dir():
            cause = f"{os.uname().nodename} has no folder {folder}"
            raise LwjError(f"{cause}; name one that the nodes share as the engine's folder setting")
        super().__init__(0 if is_first else next(filter(self._claim, count(1))), size)

    def publish(self, round_number: int, contact: bytes) -> None:
        draft = self._folder / f"draft.{self.rank}"
        draft.write_bytes(contact)
        draft.rename(self._folder / f"{round_number}.{self.rank}")

    def contacts(self, round_number: int, wanted: Iterable[int]) -> dict[int, bytes] | None:
        names = os.listdir(self._folder)
        if ABANDONED in names:
            raise LwjError("the broker of another node could not start")
        if sum(name.startswith(f"{round_number}.") for name in names) < self.size:
            return None
        return {rank: (self._folder / f"{round_number}.{rank}").read_bytes() for rank in wanted}

    def _claim(self, rank: int) -> bool:
        try:
            (self._folder / f"rank.{rank}").mkdir()
        except FileExistsError:
            return False
        return True

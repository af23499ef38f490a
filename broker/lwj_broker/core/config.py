"""What a broker is told at its start, and what follows from that."""

import os
from dataclasses import dataclass, field
from typing import Any

from lwj.client import local_uri
from lwj.settings import Settings


@dataclass(frozen=True)
class Config:
    """`given` holds the values of `lwj.instance.BROKER_OPTIONS`, by name, with paths made absolute."""

    given: dict[str, Any] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)
    rank: int = 0
    size: int = 1
    local_rank: int = 0  # Among the `local_size` ranks that divide one host, or one share, between them.
    local_size: int = 1
    state_dir: str = ""  # Only rank 0's is durable.
    runtime_dir: str = ""
    address: str = "127.0.0.1"  # Where the other ranks' tasks reach this host.
    started_in: str = "/"  # The broker itself leaves that folder.
    parent_uri: str | None = None
    parent_job: int | None = None  # Set if the instance is a job of its parent.
    restart: tuple[str, ...] = ()  # The command with which the shell can replace this broker.

    @property
    def uri(self) -> str:
        return local_uri(self.runtime_dir)

    @property
    def cores(self) -> int | None:
        return self.given.get("cores")

    @property
    def gpus(self) -> int | None:
        return self.given.get("gpus")

    @property
    def fake_gpus(self) -> int | None:
        return self.given.get("fake_gpus")

    @property
    def lock_dir(self) -> str:
        return str(os.environ.get("LWJ_LOCK_DIR") or self.settings["gpus.lock-dir"])

    @property
    def mem(self) -> int | None:
        return self.given.get("mem")

    @property
    def gpu_discovery(self) -> str | None:
        return self.given.get("gpu_discovery")

    @property
    def is_default(self) -> bool:
        return "default" in self.given

    @property
    def settings_file(self) -> str | None:
        return self.given.get("config")

    @property
    def starter(self) -> int | None:
        """The process of `lwj start`, with which the instance ends."""
        return self.given.get("starter")

    @property
    def batch_job(self) -> int | None:
        """A process of the batch system, with which the default instance ends."""
        return self.given.get("batch_job")

    @property
    def is_read_only(self) -> bool:
        return "read_only" in self.given

    @property
    def keeps_results(self) -> bool:
        """Whether its state is to be kept, though no folder was named, if nobody has seen all of it."""
        return self.rank == 0 and not self.resumable and "rm" not in self.given

    @property
    def attributes(self) -> list[str]:
        """Each as NAME=VALUE."""
        return list(self.given.get("setattr", ()))

    @property
    def journal_dir(self) -> str:
        return str(self.given.get("journal_dir", self.runtime_dir))

    @property
    def is_successor(self) -> bool:
        """Whether a shell has started this broker in place of one that is gone."""
        return "restarted_in" in self.given

    @property
    def is_started_by_parent(self) -> bool:
        return "rank" in self.given

    @property
    def sched(self) -> bool:
        return "no_sched" not in self.given

    @property
    def silence(self) -> float:
        """How long a rank keeps its tasks without a word from the rank above it."""
        return max(float(self.settings["instance.silence"]), 1.0)

    @property
    def is_worker(self) -> bool:
        return "worker" in self.given

    @property
    def worker_timeout(self) -> float:
        """How long a worker that is cut off keeps the jobs that may run again."""
        return max(float(self.settings["workers.timeout"]), 1.0)

    @property
    def resumable(self) -> bool:
        """Whether another broker could take over from this one."""
        return self.rank == 0 and "scratch" not in self.given

    @property
    def is_replaceable(self) -> bool:
        """Whether a new broker of rank 0 would start another for this rank, which takes over its shell."""
        return self.rank > 0 and "scratch" not in self.given

    @property
    def passing_folders(self) -> tuple[str, ...]:
        """What is removed when this broker ends, however it does."""
        if self.is_replaceable:
            return ()  # Its folder lies in that of the instance.
        sockets = os.path.dirname(self.runtime_dir)
        return (sockets,) if self.resumable or self.keeps_results else (sockets, self.state_dir)

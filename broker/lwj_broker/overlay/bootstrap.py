"""How brokers that something else started, one per node, learn their ranks and reach each other.

An engine adds a way of starting by implementing `Bootstrap` and being recognised in `detect`.
"""

import os
from collections.abc import Iterable, Sequence
from typing import Protocol

from lwj.errors import LwjError
from lwj.host.allocation import RENDEZVOUS_VARIABLE

# Launchers that tell their copies how many there are, but give them no way to meet.
_REMEDY_BY_COUNT_VARIABLE = {
    "SLURM_STEP_NUM_TASKS": "use 'srun --mpi=pmi2 lwj start ...'",
    "OMPI_COMM_WORLD_SIZE": "Open MPI serves no PMI-1, so use MPICH's 'mpiexec.hydra lwj start ...'",
}


class Bootstrap(Protocol):
    rank: int
    size: int
    neighbours: Sequence[int]
    """The ranks on this node, this one included."""

    def exchange(self, contact: bytes, wanted: Iterable[int]) -> dict[int, bytes]:
        """Publish this rank's contact, wait until every rank has, and return the contacts of `wanted`.

        Every rank calls this the same number of times. A contact holds at most 750 bytes, and no secret.
        """

    def close(self) -> None: ...


def detect() -> Bootstrap | None:
    """The way to this broker's siblings, or None if it was started alone."""
    if RENDEZVOUS_VARIABLE in os.environ:
        from lwj.engines.registry import attend

        return attend()
    if "PMI_FD" in os.environ:
        if os.environ.get("PMI_SIZE", "1") == "1":
            return None
        from lwj_broker.overlay.pmi_client import PmiBootstrap

        return PmiBootstrap(os.environ)
    if "SLURM_PTY_PORT" in os.environ:  # Only one task of `srun --pty` is interactive.
        return None
    for variable, remedy in _REMEDY_BY_COUNT_VARIABLE.items():
        if (count := os.environ.get(variable, "1")) != "1":
            raise LwjError(
                f"{count} separate copies would each run all the work ({variable}={count}); {remedy}"
            )
    return None

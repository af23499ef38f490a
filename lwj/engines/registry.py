"""The engines by name. Kubernetes is imported only by those who use it."""

import os
from pathlib import Path

from lwj.engines.engine import Engine, EngineJob
from lwj.engines.lsf import Lsf
from lwj.engines.rendezvous import FIRST, POD, FolderRendezvous, Rendezvous
from lwj.engines.slurm import Slurm
from lwj.host.allocation import RENDEZVOUS_VARIABLE


def engine_for(engine_job: EngineJob) -> Engine:
    if engine_job.job["on"] == "k8s":
        from lwj.engines.k8s import Kubernetes

        return Kubernetes(engine_job)
    return batch_engine(engine_job.job["on"])(engine_job)


def batch_engine(name: str) -> type[Lsf | Slurm]:
    return Slurm if name == "slurm" else Lsf


def attend() -> Rendezvous:
    """Join the rendezvous that the environment names."""
    role, size, place = os.environ.pop(RENDEZVOUS_VARIABLE).split(":", 2)
    if role == POD:
        from lwj.engines.k8s import PodRendezvous

        return PodRendezvous(int(size), place)
    return FolderRendezvous(int(size), Path(place), is_first=role == FIRST)

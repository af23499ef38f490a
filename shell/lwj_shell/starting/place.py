"""The variables that belong to a node or a batch allocation. A task gets those of the place where it runs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from lwj.places import allocation

# Not Slurm's counts, ranks and node lists, by which Lightning and MPI would take a task for Slurm's own.
_OF_SLURM = (
    *("SLURM_JOB_ID", "SLURM_CONF", "SLURM_CLUSTER_NAME", "SLURM_JOB_ACCOUNT", "SLURM_JOB_PARTITION"),
    *("SLURM_JOB_END_TIME", "SLURM_TMPDIR", "SLURMD_NODENAME"),
)
_OF_OTHERS = ("LSB_JOBID", "LSB_HOSTS", "LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE", "PBS_JOBID", "PBS_NODEFILE")


def variables(fields: Mapping[str, Any]) -> dict[str, str | None]:
    """Changes to the submitter's environment. None unsets."""
    if (submitted := fields.get("environ")) is None:
        return {}
    here = os.environ if allocation() else {}
    # A submission leaves out `SLURM_*`, so any that it has were asked for.
    names = [name for name in _OF_SLURM if name not in submitted or not name.startswith("SLURM_")]
    changes = {name: here.get(name) for name in (*names, *_OF_OTHERS)}
    if "SLURM_CONF" in changes and not here:
        changes["SLURM_CONF"] = fields.get("slurm-conf")
    if "TMPDIR" not in submitted or submitted["TMPDIR"] == fields.get("allocation-tmpdir"):
        changes["TMPDIR"] = here.get("TMPDIR")
    return changes

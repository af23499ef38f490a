"""A task's environment. Pure.

What the jobs of a submission have in common is worked out once, as bytes, ready for the spawn.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lwj.gpus.masks import FAKE_PREFIX, MASK_ORIGIN, gpu_variables, mask_origin
from lwj.messages.launch import NodeAllocation, StartRequest
from lwj.resource.inventory import Gpu, Inventory
from lwj.resource.share import SHARE_VARIABLE, Share
from lwj.units import MILLI, from_thousandths, to_thousandths
from lwj_shell.starting import frameworks, place, pytorch

Environ = dict[bytes, bytes]
_Changes = Mapping[str, object]  # None unsets.

PMI_FD = 3
# Open MPI 3 and 4 take FLUX_JOB_ID to mean that Flux's PMI library is there, even under their own mpirun.
_OPENMPI_ON_ITS_OWN = {
    "OMPI_MCA_schizo": "^flux",
    "OMPI_MCA_pmix": "^flux",
    "OMPI_MCA_ess_singleton_isolated": "1",
}
# Open MPI's mpirun binds as if it had the host to itself, so every job's would start at CPU 0.
_MPIRUN_UNBOUND = {
    "OMPI_MCA_hwloc_base_binding_policy": "none",  # Version 4 reads this one, and version 5 the next.
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}
MPI_MARK = "lwj-mpi"  # It is in the value of each MPI setting that is only good for one job.
_ONLY_IN_SOME_JOBS = (
    *("LWJ_ARRAY_INDEX", "LWJ_DEADLINE", "LWJ_GPU_FRACTION", "LWJ_GPU_MEM"),
    *("PMI_FD", "PMI_RANK", "PMI_SIZE", "PMIX_NAMESPACE", "PMIX_RANK", "PMIX_HOSTNAME", "PMIX_VERSION"),
    *("PMIX_SECURITY_MODE", "PMIX_GDS_MODULE", "PMIX_BFROP_BUFFER_TYPE"),
)
_MOST_PLACES = 1024


def encode(variables: _Changes) -> Environ:
    return {os.fsencode(k): os.fsencode(str(value)) for k, value in variables.items() if value is not None}


def changed(environ: Environ, changes: _Changes) -> Environ:
    result = environ | encode(changes)
    for name, value in changes.items():
        if value is None:
            result.pop(os.fsencode(name), None)
    return result


def wants_pmi_socket(fields: Mapping[str, Any]) -> bool:
    """A lone task needs none, and is better off: MPICH 4.0 shuts it down, which kills the next program."""
    options = fields.get("options", {})
    is_wanted = fields["ntasks"] > 1 or options.get("pmi-server") or options.get("trace-pmi-server")
    return bool(is_wanted) and not options.get("no-pmi-server")


class Additions(dict[int, Environ]):
    """What each task adds to its job's environment, by its number on this node. Made when first needed."""

    def __init__(self, make: Callable[[int], Environ]) -> None:
        self._make = make

    def __missing__(self, local: int) -> Environ:
        additions = self[local] = self._make(local)
        return additions


class Environments:
    """The environments for the jobs that have these fields, apart from their ids and places."""

    def __init__(self, fields: Mapping[str, Any], uri: str, inventory: Inventory) -> None:
        self._fields = fields
        self._options = fields.get("options", {})
        self._inventory = inventory
        self._attempts_elsewhere = fields.get("engine-attempt", 1) - 1
        self._base = encode(
            {**_submitted(fields.get("environ", {})), **place.variables(fields), "FLUX_URI": uri}
        )
        self._by_place: dict[tuple[NodeAllocation, ...], tuple[Environ, Additions]] = {}

    def of(
        self, start_request: StartRequest, node_allocation: NodeAllocation, index: int | None
    ) -> tuple[Environ, Additions]:
        """The job's own copy of what its tasks here share, and what each adds, which must not be changed."""
        known = self._by_place.get(start_request.allocation)
        if known is None:
            if len(self._by_place) >= _MOST_PLACES:
                self._by_place.clear()
            known = self._by_place[start_request.allocation] = self._build(
                start_request.allocation, node_allocation
            )
        common = known[0].copy()
        common[b"FLUX_JOB_ID"] = job = b"%d" % start_request.job
        common[b"FLUX_JOB_KVSPATH"] = b"lwj." + job
        common[b"LWJ_ATTEMPT"] = b"%d" % (self._attempts_elsewhere + start_request.attempt)
        if index is not None:
            common[b"LWJ_ARRAY_INDEX"] = b"%d" % index
        return common, known[1]

    def _build(
        self, allocation: Sequence[NodeAllocation], node_allocation: NodeAllocation
    ) -> tuple[Environ, Additions]:
        size = self._fields["ntasks"]
        millicores = self._millicores(node_allocation)
        defaults = {"OMP_NUM_THREADS": _threads(millicores), **_MPIRUN_UNBOUND}
        if size == 1 or "script" in self._fields:  # A script runs once, whatever nodes it has.
            defaults |= _OPENMPI_ON_ITS_OWN
        changes: dict[str, object] = {
            "FLUX_JOB_SIZE": size,
            "FLUX_JOB_NNODES": len(allocation),
            "FLUX_NODE_ID": allocation.index(node_allocation),
            "FLUX_LOCAL_RANKS": ",".join(
                map(
                    str,
                    range(node_allocation.first_task, node_allocation.first_task + node_allocation.ntasks),
                )
            ),
            **self._gpu_mask(node_allocation.all_gpus()),
        }
        if not self._options.get("no-pmi-server"):
            changes["PMI_SIZE"] = size
        if wants_pmi_socket(self._fields):
            changes["PMI_FD"] = PMI_FD
        if pytorch.wants_ranks(self._fields, node_allocation):
            changes |= pytorch.of_node(size, allocation, node_allocation)
        common = changed(encode(defaults) | self._base, changes)
        return common, Additions(lambda local: self._of_task(node_allocation, local, millicores))

    def _of_task(self, node_allocation: NodeAllocation, local: int, millicores: int) -> Environ:
        task, here = b"%d" % (node_allocation.first_task + local), b"%d" % local
        gpus = node_allocation.gpus[local] if node_allocation.gpus else ()
        devices = tuple(
            self._part(gpu, node_allocation.shares[local] if node_allocation.shares else MILLI)
            for gpu in gpus
        )
        memory = (
            self._fields.get("mem", 0) // self._fields["ntasks"]
            or self._inventory.mem // node_allocation.ntasks
        )
        share = Share(millicores, memory, devices, self._inventory.vendor)
        own = {b"FLUX_TASK_RANK": task, b"FLUX_TASK_LOCAL_ID": here}
        own[SHARE_VARIABLE.encode()] = os.fsencode(share.encode())
        if not self._options.get("no-pmi-server"):
            own[b"PMI_RANK"] = task
        if pytorch.wants_ranks(self._fields, node_allocation):
            own |= pytorch.of_task(task, here)
        if gpus:
            caps = frameworks.caps(devices[0].share, devices[0].memory)
            own |= encode({**_gpu_amounts(devices), **frameworks.unless_set(caps, self._base)})
            if self._options.get("gpubind") == "per-task":
                own |= encode(self._gpu_mask(gpus))
        return own

    def _millicores(self, node_allocation: NodeAllocation) -> int:
        if "opts.cores-per-task" in self._fields:
            return to_thousandths(self._fields["opts.cores-per-task"])
        return (
            max(min(MILLI * len(node_allocation.cores) // node_allocation.ntasks, MILLI), 1)
            if node_allocation.cores
            else MILLI
        )

    def _gpu_mask(self, gpus: Sequence[int]) -> _Changes:
        owned = self._inventory.gpus
        hides_real_gpus = owned and owned[0].name.startswith(FAKE_PREFIX)
        if (self._options.get("gpubind") in ("off", False) and not hides_real_gpus) or not (gpus or owned):
            return {}
        names = [self._gpu(gpu).name for gpu in gpus]
        origin = mask_origin(names, self._fields.get("gpu-mask"))
        return {**gpu_variables(names, self._inventory.vendor), MASK_ORIGIN: origin}

    def _part(self, gpu: int, thousandths: int) -> Gpu:
        """What a task has of a GPU, as a GPU of its own."""
        device, asked = self._gpu(gpu), self._fields.get("opts.gpu-mem")
        is_by_memory = thousandths < MILLI and not self._fields.get("opts.gpus-per-task")
        memory = asked if is_by_memory else (device.memory or 0) * thousandths // MILLI or asked
        return Gpu(device.name, memory, device.model, share=max(device.share * thousandths // MILLI, 1))

    def _gpu(self, gpu: int) -> Gpu:
        return self._inventory.gpu(gpu, self._fields.get("gpu-mask"))


def _gpu_amounts(gpus: Sequence[Gpu]) -> _Changes:
    return {
        "LWJ_GPU_FRACTION": from_thousandths(min(gpu.share for gpu in gpus)),
        "LWJ_GPU_MEM": min(gpu.memory or 0 for gpu in gpus) or None,
    }


def _threads(millicores: int) -> str:
    return str(-(-millicores // MILLI))


def _submitted(environ: Mapping[str, str]) -> dict[str, str]:
    """The submitter's variables, less those that a shell made for the job in which the submitter ran."""
    stale: list[str] = [*_ONLY_IN_SOME_JOBS, *frameworks.set_by_lwj(environ)]
    stale += [name for name, value in _OPENMPI_ON_ITS_OWN.items() if environ.get(name) == value]
    if millicores := environ.get(SHARE_VARIABLE, "").partition(":")[0]:
        stale += pytorch.VARIABLES
        stale += [
            name for name in environ if name.startswith(("OMPI_", "PMIX_")) and MPI_MARK in environ[name]
        ]
        if millicores.isdecimal() and environ.get("OMP_NUM_THREADS") == _threads(int(millicores)):
            stale.append("OMP_NUM_THREADS")
    return {name: value for name, value in environ.items() if name not in stale}

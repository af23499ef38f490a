"""Messages that say why a job can never fit, or what it lacks now."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, islice

from lwj.errors import LwjError, counted, printable, quoted
from lwj.idset import IdSet
from lwj.units import MILLI, format_duration, format_size, from_thousandths

from .placing import Layout
from .request import GpuRequest, ResourceRequest
from .resources import Node

MOST_NAMED = 4
_TRY_GPUS = "to try a script without them, run it under lwj start --fake-gpus N"
_OR_MORE = "or on a cluster ask for larger nodes"

OVERTIME = "its walltime would pass the end of the allocation"
NO_WORKER = "waiting for a worker that can hold it; see lwj workers list"


def refusal(request: ResourceRequest, nodes: Sequence[Node]) -> LwjError:
    """For a request that does not fit these nodes even when they are idle."""
    if request.nnodes > len(nodes) or not nodes:
        there = f"the instance has {len(nodes)}; lower -N"
        return LwjError(f"the job needs {counted(request.nnodes or 1, 'node')}, but {there}")
    if all(node.inventory.name for node in nodes):
        request = request.unmasked()
    if request.walltime > (longest := max(node.time_left for node in nodes)):
        there = f"no worker lasts longer than {format_duration(int(max(longest, 0)))}"
        need = f"the job needs {format_duration(request.walltime)}"
        return LwjError(f"{need}, but {there}; lower -T, or add workers with a longer one")
    if request.gpus and (problem := _unsuitable(request.gpus, nodes) or _too_few_gpus(request, nodes)):
        return LwjError(problem)
    if request.cores_stated and sum(node.total.cores // request.cores for node in nodes) < request.ntasks:
        cores = [node.inventory.cores for node in nodes]
        there = _there(cores, str)
        return LwjError(f"{_sum(request, _cores, request.cores)}, but {there}; lower -c or -n, {_OR_MORE}")
    if request.mem and sum(node.total.mem // request.mem for node in nodes) < request.ntasks:
        there = _there([node.inventory.mem for node in nodes], format_size)
        return LwjError(f"{_sum(request, _memory, request.mem)}, but {there}; lower --mem or -n, {_OR_MORE}")
    oversubscribed = not request.cores_stated
    capacities = sorted((node.total.capacity(request, oversubscribed) for node in nodes), reverse=True)
    suitable = sum(map(bool, capacities))
    if suitable < request.nnodes:
        held = f"only {suitable} can hold one of its tasks; lower -N, or ask for less for each task"
        return LwjError(f"the job needs {request.nnodes} nodes, but {held}")
    chosen = capacities[: request.nnodes or None]
    held = f"{counted(len(chosen), 'node')} can hold only {sum(chosen)} of that size"
    remedy = "raise --tasks-per-node" if request.tasks_per_node else "ask for less for each task"
    return LwjError(f"the job has {counted(request.ntasks, 'task')}, but {held}; lower -n, or {remedy}")


def lack_of_time(request: ResourceRequest) -> str:
    """For a job that would fit, but for the end of the nodes."""
    seconds = format_duration(request.time_needed)
    basis = "its walltime" if request.walltime else "the longest run in its array; -T overrides that"
    return f"waiting for a worker that has {seconds} left, {basis}"


def shortage(layout: Layout, nodes: Sequence[Node]) -> str:
    """For a job that fits the idle instance, but not what is free."""
    request, ntasks = layout.request, layout.request.ntasks
    nodes = [node for node in nodes if request.time_needed <= node.time_left]
    candidates = [node.free for node in nodes if None not in node.blocks]
    closed = _listed(f"{node.inventory.label}: {_why(node, None)}" for node in nodes if None in node.blocks)
    if len(candidates) < (layout.nnodes or 1):
        return f"needs {counted(layout.nnodes or 1, 'node')}, {len(candidates)} open{closed}"
    lacking = []
    if request.gpus and sum(free.gpu_capacity(request.gpus) for free in candidates) < ntasks:
        lacking.append(_gpu_shortage(request.gpus, ntasks, [free.node for free in candidates]))
    if request.mem and sum(free.mem // request.mem for free in candidates) < ntasks:
        left = format_size(sum(max(free.mem, 0) for free in candidates))
        foreign = sum(node.foreign_mem for node in nodes)
        others = f" ({format_size(foreign)} is reserved for other instances)" if foreign else ""
        lacking.append(f"{_memory(ntasks * request.mem)}, {left} free{others}")
    cores = sum(free.cores for free in candidates)
    if layout.oversubscribed:
        if sum(free.cores == free.node.total.cores for free in candidates) < layout.nnodes:
            nodes_needed = counted(layout.nnodes, "node")
            lacking.append(f"all the cores of {nodes_needed}, {from_thousandths(cores)} free")
    elif sum(free.cores // request.cores for free in candidates) < ntasks:
        lacking.append(f"{_cores(ntasks * request.cores)}, {from_thousandths(cores)} free")
    if not lacking:
        fitting = sum(free.capacity(request, layout.oversubscribed) for free in candidates)
        spread = f" on {counted(layout.nnodes, 'node')}" if layout.nnodes else ""
        lacking.append(f"room for {counted(ntasks, 'task')}{spread}; the free resources hold {fitting}")
    return f"needs {' and '.join(lacking)}{closed}"


def avoidance(layout: Layout, nodes: Mapping[int, Node]) -> str:
    """What follows a shortage if the job is kept off some GPUs."""
    avoided = sorted(layout.request.gpus.avoided) if layout.request.gpus else ()
    where = "{} " if len(nodes) > 1 else ""
    names = [
        f"{where.format(nodes[rank].inventory.label)}GPU {nodes[rank].inventory.gpu(index, None).name}"
        for rank, index in avoided
        if rank in nodes and not nodes[rank].inventory.placeholders
    ]
    return f"; it skips the GPUs on which it or its array has just failed{_listed(names)}" if names else ""


def _cores(thousandths: int) -> str:
    return counted(from_thousandths(thousandths), "core")


def _memory(size: int) -> str:
    return f"{format_size(size)} of memory"


def _gpus(thousandths: int) -> str:
    return counted(from_thousandths(thousandths), "GPU")


def _gpu_memory(size: int) -> str:
    return f"{format_size(size)} of GPU memory"


def _sum(request: ResourceRequest, words: Callable[[int], str], each: int) -> str:
    """`the job needs 2 tasks x 4 = 8 GPUs`."""
    factors = f"{request.ntasks} tasks x {words(each).split()[0]} = " if request.ntasks > 1 else ""
    return f"the job needs {factors}{words(request.ntasks * each)}"


def _there(amounts: list[int], words: Callable[[int], str]) -> str:
    most = f", at most {words(max(amounts))} on a node" if len(amounts) > 1 else ""
    return f"the instance has {words(sum(amounts))}{most}"


def _unsuitable(wanted: GpuRequest, nodes: Sequence[Node]) -> str | None:
    """Why no GPU at all will do, if so."""
    gpus = [gpu for node in nodes for gpu in node.inventory.gpus]
    if wanted.mask == ():
        return "the job needs a GPU, but your CUDA_VISIBLE_DEVICES (or ROCR_) is empty; unset it or name GPUs"
    if not gpus:
        return None
    if not (visible := list(filter(wanted.visible, gpus))):
        mask, names = quoted(",".join(wanted.mask or ())), _distinct(gpu.name for gpu in gpus)
        return f"your GPU mask {mask} names none of the instance's GPUs ({names}); unset it or name those"
    if not (matching := list(filter(wanted.of_model, visible))):
        models = _distinct(gpu.model for gpu in visible)
        remedy = f"choose from {models}" if models else "these have no model: list it in --gpu-discovery"
        return f"no GPU is of the model {quoted(wanted.model)}; {remedy}"
    if not any(map(wanted.big_enough, matching)):
        need = f"the job needs {_gpu_memory(wanted.memory)} on one GPU"
        if largest := max(gpu.memory or 0 for gpu in matching):
            return f"{need}, but the largest has {format_size(largest)}; lower --gpu-mem"
        return f"{need}, but the GPUs' memory is unknown; list it in --gpu-discovery, or use -g"
    return None


def _too_few_gpus(request: ResourceRequest, nodes: Sequence[Node]) -> str | None:
    wanted = request.gpus
    assert wanted is not None
    if sum(node.total.gpu_capacity(wanted) for node in nodes) >= request.ntasks:
        return None
    if wanted.thousandths:
        need = _sum(request, _gpus, wanted.thousandths)
    else:
        need = _sum(request, _gpu_memory, wanted.memory)
    if all(node.inventory.placeholders for node in nodes):
        return f"{need}, but your GPU mask names {len(wanted.mask or ())}; name more, or unset it"
    total = sum(len(node.inventory.gpus) for node in nodes)
    if not total:
        cause = f" ({source})" if (source := nodes[0].inventory.gpu_source) else ""
        return f"{need}, but the instance has 0 GPUs{cause}; {_TRY_GPUS}"
    counts = [len(node.suitable(wanted)) for node in nodes]
    cap = nodes[0].max_gpus
    if cap is not None and cap < max(counts):
        return f"{need}, but the setting [gpus] max allows {cap}; raise it, or ask for fewer"
    there = _there(counts, lambda count: counted(count, "GPU"))
    whole = " (a share lies on one GPU)" if wanted.shared else ""
    if sum(counts) < total:
        limits = {"your GPU mask": wanted.mask, "--gpu-model": wanted.model, "--gpu-mem": wanted.memory}
        given = " and ".join(name for name, value in limits.items() if value)
        return f"{need}, but with {given} {there}{whole}; ask for fewer, or allow more of its {total}"
    return f"{need}, but {there}{whole}; ask for fewer, or {_TRY_GPUS}"


def _gpu_shortage(wanted: GpuRequest, ntasks: int, nodes: Sequence[Node]) -> str:
    gpus = [(node, gpu, units) for node in nodes for gpu, units in node.suitable(wanted)]
    open_gpus = [(node, gpu) for node, gpu, _ in gpus if gpu not in node.blocks]
    left = {node: node.free.left_for_shares() if wanted.shared else node.free.gpus for node in nodes}
    if not wanted.shared:
        idle = sum(node.free.is_idle(gpu) for node, gpu in open_gpus)
        amounts = f"{_gpus(ntasks * wanted.thousandths)}, {idle} free"
    elif wanted.memory:
        most = max((left[node][gpu] // MILLI for node, gpu in open_gpus), default=0)
        amounts = f"{_gpu_memory(ntasks * wanted.memory)}, at most {format_size(most)} free on a GPU"
    else:
        most = max((left[node][gpu] * MILLI // node.gpu_sizes[gpu] for node, gpu in open_gpus), default=0)
        amounts = f"{_gpus(ntasks * wanted.thousandths)}, at most {from_thousandths(most)} free on a GPU"
    notes = [
        f"the setting [gpus] max is {node.max_gpus}"
        for node in nodes[:1]
        if node.max_gpus is not None and node.max_gpus < len(node.gpu_sizes)
    ]
    taken = [(node, gpu) for node, gpu, units in gpus if gpu in node.blocks or left[node][gpu] < units]
    taken.sort(key=lambda device: device[1] not in device[0].blocks)  # Blocked GPUs are listed first.
    where = "{} " if len(nodes) > 1 else ""
    holders = (
        f"{where.format(node.inventory.label)}GPU {node.inventory.gpus[gpu].name}: {_why(node, gpu)}"
        for node, gpu in taken
    )
    return amounts + _listed(chain(notes, holders))


def _why(node: Node, gpu: int | None) -> str:
    if gpu in node.blocks:
        return ", ".join(node.blocks[gpu].values())
    jobs = node.jobs_on(gpu)
    notes = [f"{'job' if len(jobs) == 1 else 'jobs'} {IdSet(jobs)}"] if jobs else []
    if gpu is not None and gpu in node.free.overused:
        notes.append(f"{format_size(node.free.overused[gpu] // MILLI)} more in use than reserved")
    return ", ".join(notes)


def _listed(notes: Iterable[str]) -> str:
    """The first few, in brackets."""
    first = list(islice(notes, MOST_NAMED + 1))
    first[MOST_NAMED:] = ["..."] * (len(first) - MOST_NAMED)
    return f" ({printable('; '.join(first))})" if first else ""


def _distinct(names: Iterable[str | None]) -> str:
    return printable(", ".join(dict.fromkeys(filter(None, names))))

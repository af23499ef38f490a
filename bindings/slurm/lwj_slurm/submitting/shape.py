"""What a job or a step needs on each of its nodes. Pure.

Slurm counts memory and GPUs by node, and lwj by task. So the number of nodes is settled here, and the job
asks lwj for one task on each, with what the fullest of them needs.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lwj.errors import LwjError, counted, quoted
from lwj_slurm import values
from lwj_slurm.jobs import deal
from lwj_slurm.nodes import Node
from lwj_slurm.options import Given, read, unsupported

_GPUS_PER_NODE = ("gres", "gpus-per-node", "gpus-per-socket")  # A node has one socket.


class Gpus(NamedTuple):
    number: int
    model: str | None


class Shape(NamedTuple):
    tasks: list[int]  # By node, as `cpus` and `gpus` are.
    cpus: list[int]
    gpus: list[int]
    megabytes: int  # For each node; 0 for no limit.

    def fits(self, node: Node) -> bool:
        has_gpus = node.has_any_gpus or len(node.gpus) >= max(self.gpus)
        return has_gpus and node.cpus >= max(self.cpus) and node.megabytes >= self.megabytes


class Wishes:
    """The options that decide a shape. None stands for one that was not given."""

    def __init__(self, given: Given) -> None:
        if re.search("map_gpu|mask_gpu", given.get("gpu-bind", "")):
            raise unsupported(f"--gpu-bind {quoted(given['gpu-bind'])}", "use --gpus-per-task")
        self.distribution = given.get("distribution", "")
        self.nodes = given.read("nodes", values.count_range)
        self.ntasks = given.read("ntasks", values.count)
        self.tasks_per_node = _first(given, values.count, "ntasks-per-node", "ntasks-per-socket")
        self.tasks_per_gpu = given.read("ntasks-per-gpu", values.count)
        self.cpus_per_task = given.read("cpus-per-task", values.count)
        self.cpus_per_gpu = given.read("cpus-per-gpu", values.count)
        self.least_cpus = given.read("mincpus", values.count) or 1
        self.is_overcommitted = "overcommit" in given
        self.mem, self.mem_per_cpu, self.mem_per_gpu = (
            given.read(name, values.megabytes) or 0 for name in ("mem", "mem-per-cpu", "mem-per-gpu")
        )
        gpus = [given.read("gpus", _gpus), given.read("gpus-per-task", _gpus), _gpus_per_node(given)]
        self.gpus, self.gpus_per_task, self.gpus_per_node = (each and each.number for each in gpus)
        self.gpu_model = next((each.model for each in gpus if each and each.model), None)
        self.names_gpus = any(gpus)
        if self.gpus and not self.ntasks and (self.gpus_per_task or self.tasks_per_gpu):
            self.ntasks = max(self.gpus * (self.tasks_per_gpu or 1) // (self.gpus_per_task or 1), 1)
        if self.gpus_per_node and self.tasks_per_gpu and not self.tasks_per_node:
            self.tasks_per_node = self.gpus_per_node * self.tasks_per_gpu

    def node_counts(self) -> range:
        """The numbers of nodes that would do, of which the lowest that fits is the best."""
        fewest = -(-self.ntasks // self.tasks_per_node) if self.ntasks and self.tasks_per_node else 1
        if self.nodes is None:
            if self.gpus and self.gpus_per_node:
                fewest = max(fewest, -(-self.gpus // self.gpus_per_node))
            is_settled = self.tasks_per_node or self.is_overcommitted or (self.gpus and self.gpus_per_node)
            return range(fewest, max(fewest, 1 if is_settled else self.ntasks or self.gpus or 1) + 1)
        if fewest > self.nodes[-1]:
            room = f"{counted(self.nodes[-1], 'node')} of {counted(self.tasks_per_node or 0, 'task')}"
            raise LwjError(f"{self.ntasks} tasks do not fit {room}; raise --nodes, or leave out --ntasks")
        most = min(self.nodes[-1], self.ntasks or self.nodes[-1])
        return range(min(max(self.nodes[0], fewest), most), most + 1)

    def on(self, nnodes: int) -> Shape:
        tasks = self._tasks(nnodes)
        gpus = self._gpus(tasks)
        self._check_distribution(tasks)
        each = self.cpus_per_task or 1
        cpus = [
            max(
                own * (self.cpus_per_gpu or 0),
                self.least_cpus,
                each if self.is_overcommitted else count * each,
            )
            for count, own in zip(tasks, gpus, strict=True)
        ]
        return self.sized(tasks, cpus, gpus)

    def sized(self, tasks: list[int], cpus: list[int], gpus: list[int]) -> Shape:
        return Shape(
            tasks, cpus, gpus, self.mem or self.mem_per_cpu * max(cpus) or self.mem_per_gpu * max(gpus)
        )

    def _check_distribution(self, tasks: list[int]) -> None:
        """How tasks go to sockets and cores does not matter, for they are not bound to any."""
        order = re.split("[:,]", self.distribution)[0]
        is_as_in_blocks = order == "cyclic" and (len(tasks) == 1 or max(tasks) == 1)
        if order not in ("", "block", "*") and not is_as_in_blocks:
            raise unsupported(f"--distribution {quoted(self.distribution)}", "tasks go to nodes in blocks")

    def _tasks(self, nnodes: int) -> list[int]:
        if not (self.ntasks and self.tasks_per_node):
            return deal(self.ntasks or nnodes * (self.tasks_per_node or 1), nnodes)
        tasks, left = [], self.ntasks
        for later_nodes in reversed(range(nnodes)):
            tasks.append(min(self.tasks_per_node, left - later_nodes))
            left -= tasks[-1]
        return tasks

    def _gpus(self, tasks: list[int]) -> list[int]:
        if self.gpus_per_node is not None:
            return [self.gpus_per_node] * len(tasks)
        if self.gpus_per_task:
            return [count * self.gpus_per_task for count in tasks]
        if self.tasks_per_gpu:
            return [-(-count // self.tasks_per_gpu) for count in tasks]
        return deal(self.gpus or 0, len(tasks))


def of_job(given: Given, look_at_nodes: Callable[[], Sequence[Node]]) -> Shape:
    """A job that fits no nodes gets the shape that comes nearest, for the instance to refuse or to keep."""
    wishes = Wishes(given)
    counts = wishes.node_counts()
    is_exclusive = given.get("exclusive") == ""  # With a value, it keeps only other users away.
    if len(counts) == 1 and not is_exclusive:
        return wishes.on(counts[0])
    nodes = [node for node in look_at_nodes() if node.is_up]
    for nnodes in range(counts[0], max(counts[0], min(counts[-1], len(nodes))) + 1):
        shape = wishes.on(nnodes)
        if len(sizes := sorted(node.cpus for node in nodes if shape.fits(node))) >= nnodes:
            return wishes.sized(shape.tasks, [sizes[-nnodes]] * nnodes, shape.gpus) if is_exclusive else shape
    return shape


def _first(given: Given, parse: Callable[[str], int], *names: str) -> int | None:
    return next((given.read(name, parse) for name in names if name in given), None)


def _gpus(text: str) -> Gpus:
    found = re.fullmatch(r"(?:([^:,]*[^:,0-9][^:,]*|[0-9]+(?=:))(?::|$))?([0-9]{1,6})?", text)
    if not found:
        raise ValueError("a number of GPUs, or TYPE:NUMBER")
    return Gpus(int(found[2] or 1), found[1] and found[1].replace("_", " "))


def _gpus_per_node(given: Given) -> Gpus | None:
    name = next((name for name in _GPUS_PER_NODE if name in given), None)
    if name != "gres":
        return given.read(name, _gpus) if name else None
    if given[name].lower() in ("", "none"):
        return Gpus(0, None)
    kind, _, amount = given[name].removeprefix("gres:").removeprefix("gres/").partition(":")
    if kind != "gpu" or "," in amount:
        raise unsupported(f"--gres {quoted(given[name])}", "it has only gpu[:TYPE][:NUMBER]")
    return read(amount, _gpus, "--gres gpu:")

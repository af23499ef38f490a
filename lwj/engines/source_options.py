"""The options of `lwj workers add --on`. The command parses them, and the broker checks them again."""

import re

from lwj.job.fields import CLUSTERS, REQUEST_FIELDS, RESOURCES
from lwj.kinds import Choice, Duration, Integer, Size, Text
from lwj.options import Option, under

IDLE_SECONDS = 300


class _Name(Text):
    """It goes into the names of folders and of Kubernetes objects."""

    def __init__(self) -> None:
        super().__init__("NAME")
        self.wants = "up to 32 lower-case letters, digits and hyphens, the first a letter"

    def check(self, value: object) -> str:
        if not re.fullmatch(r"[a-z][a-z0-9-]{0,31}", super().check(value)):
            raise ValueError
        return str(value)


SOURCE_OPTIONS = (
    *under(
        CLUSTERS,
        Option("on", "ask slurm, k8s or lsf for workers", Choice("slurm", "k8s", "lsf", metavar="ENGINE")),
        Option(
            "walltime",
            "how long each allocation lasts at most",
            Duration(whole=True),
            letter="T",
            mistakes=("time", "time-limit"),
        ),
        Option(
            "max",
            "the most allocations at once, waiting or running",
            Integer(1, 1000),
            mistakes=("backlog", "max-worker-count"),
        ),
        Option(
            "size",
            "nodes in each allocation, with a worker on each (default 1)",
            Integer(1, 1024),
            default=1,
            mistakes=("N", "nodes", "nnodes"),
        ),
        REQUEST_FIELDS["engine_arg"],
        REQUEST_FIELDS["gpu_provider"],
        Option("name", "what to call the source (default: as its engine)", _Name()),
        Option("keep_local", "go on running jobs on this host too", default=False),
    ),
    *under(
        RESOURCES,
        Option(
            "cores",
            "cores of each worker (with --on, by default one for each GPU)",
            Integer(1, 1 << 16),
            letter="c",
            mistakes=("cpus", "cores-per-task"),
        ),
        Option(
            "gpus",
            "GPUs of each worker",
            Integer(0, 1 << 12),
            letter="g",
            mistakes=("gres", "G", "gpus-per-task"),
        ),
        Option("mem", "memory of each worker", Size()),
        Option("gpu_discovery", "a program that prints each worker's GPUs as JSON", Text("SCRIPT")),
        Option(
            "idle_timeout",
            "a worker ends when it has had no job for so long (with --on, by default 5m)",
            Duration(),
            default=IDLE_SECONDS,
        ),
    ),
)

"""What instances cost: their start, the memory of a rank, and messages in a simulated tree."""

import os
import sys
from unittest import mock

from measure import Samples, alternate, instance, output, row, run, scratch
from tree_simulation import SimulatedTree
from usage import instance_megabytes

from lwj.settings import Settings

FANOUT = Settings()["instance.fanout"]
ONE_LEVEL = 1 + FANOUT


@row("The first wreckrun, which starts the instance", "import trio", at_most=1.3)
def first_wreckrun(effort):
    def from_nothing():
        with (
            scratch() as state,
            mock.patch.dict(os.environ, FLUX_URI="", LWJ_STATE_DIR=state),
        ):
            try:
                return run("wreckrun", "/bin/true")
            finally:
                run("lwj", "stop", "--force")

    return alternate(from_nothing, lambda: run(sys.executable, "-c", "import trio"), effort.of(11))


@row("Each extra rank, resident", "budget", at_most=1)
def memory_per_rank(effort):
    def resident(size):
        with instance("--size", str(size)):
            output("wreckrun", "-N", str(size), "/bin/true")
            return instance_megabytes()

    return Samples([(resident(4) - resident(1)) / 3], "MB"), Samples([80], "MB")


@row("One job on 1,024 simulated ranks, frames at rank 0", f"{ONE_LEVEL} ranks", at_most=1)
def frames_at_root(effort):
    return tuple(Samples([simulate(size).frames_at_root], "frames") for size in (1024, ONE_LEVEL))


@row("One job on 1,024 simulated ranks (depth 3), hops", f"{ONE_LEVEL} ranks (depth 1)", at_most=3)
def hops(effort):
    return tuple(Samples([simulate(size).hops], "hops") for size in (1024, ONE_LEVEL))


@row("A line from each of 1,024 simulated ranks (depth 3), frames at rank 0", f"{ONE_LEVEL} ranks", at_most=3)
def frames_of_output(effort):
    trees = (SimulatedTree(size, FANOUT).print_everywhere(job=1) for size in (1024, ONE_LEVEL))
    return tuple(Samples([tree.frames_at_root], "frames") for tree in trees)


def simulate(size):
    return SimulatedTree(size, FANOUT).run_everywhere(job=1)

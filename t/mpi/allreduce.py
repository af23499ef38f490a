"""Every task prints the sum of all ranks. With an argument, the last task aborts with that code."""

import signal
import sys

from mpi4py import MPI

world = MPI.COMM_WORLD
total = world.allreduce(world.rank)
if sys.argv[1:]:
    if world.rank == world.size - 1:
        world.Abort(int(sys.argv[1]))
    signal.pause()
sys.stdout.write(f"rank {world.rank} of {world.size}: sum {total}\n")

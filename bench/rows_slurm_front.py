"""Slurm's own commands, backed by an instance, against the same commands on Slurm."""

import time

import peers
from measure import Samples, instance, output, row, run, scratch


@row("`lwj slurm sbatch --array` of 1,000 short jobs", "the same on Slurm", at_least=20, full=True)
def batch_array(effort):
    """Both have two nodes of 8 CPUs, and each job writes its output file."""
    count = effort.of(1000)
    with instance("--size", "2", "--cores", "8"):
        ours = [_array_rate(count, "lwj", "slurm") for _ in range(effort.of(5))]
    with peers.slurm():
        _array_rate(1)  # A new Slurm schedules nothing for some seconds.
        return Samples(ours, "jobs/s"), Samples([_array_rate(count)], "jobs/s")


def _array_rate(count, *front):
    """Slurm's `sbatch --wait` looks ever more seldom, which would count against it."""
    with scratch() as folder:
        submit = (
            *front,
            "sbatch",
            f"--array=1-{count}",
            f"--chdir={folder}",
            "--wrap=echo $SLURM_ARRAY_TASK_ID",
        )
        began = time.perf_counter()
        run(*submit, *(["--wait"] if front else []))
        while output(*front, "squeue", "--noheader"):
            time.sleep(0.2)
        return count / (time.perf_counter() - began)

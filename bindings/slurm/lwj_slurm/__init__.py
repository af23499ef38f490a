"""Slurm's commands, backed by an instance. `lwj slurm` puts links with their names first on PATH.

A batch job is a job with one task on each node, of which the first runs the script. Each `srun` in it is a
step. What Slurm was asked for is kept in the job's annotations, from which the queries read it again.
"""

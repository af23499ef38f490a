"""The executors, which run the jobs that leave the queue: this instance's shells, and external engines.

shell       allocates resources, and sends start requests; with prefetch, steps and bypass
reports     turns what the shells report into steps of the life cycle
recovery    squares the store with the shells after a crash
external/   Slurm, LSF and Kubernetes
"""

"""`hyperqueue_rate.py COUNT CORES` prints how many /bin/true a second HyperQueue runs.

Starting its server and worker and describing the tasks are not timed, and its tasks get no output files.
"""

import os
import sys
import tempfile
import time

os.environ |= {"TQDM_DISABLE": "1", "RUST_LOG": "error"}

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig

count, cores = map(int, sys.argv[1:])
with tempfile.TemporaryDirectory() as folder, LocalCluster(folder, WorkerConfig(cores)) as cluster:
    client = cluster.client()

    def seconds_for(tasks: int) -> float:
        job = Job()
        for _ in range(tasks):
            job.program(["/bin/true"], stdout=None, stderr=None)
        began = time.perf_counter()
        client.wait_for_jobs([client.submit(job)])
        return time.perf_counter() - began

    seconds_for(1)
    print(count / seconds_for(count))

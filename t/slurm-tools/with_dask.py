"""Two workers, each a batch job, which the cluster cancels when it closes."""

import os

import dask.bag
from dask_jobqueue import SLURMCluster
from distributed import Client

if __name__ == "__main__":
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = SLURMCluster(
        cores=1,
        memory="1GB",
        queue="normal",
        account="lab",
        log_directory="logs",
        scheduler_options=loopback,
        worker_extra_args=["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"],
    )
    with cluster, Client(cluster) as client:
        cluster.scale(jobs=2)
        client.wait_for_workers(2)
        print(dask.bag.range(1000, npartitions=10).map(lambda number: number**2).sum().compute())
        print(len(set(client.run(lambda: os.environ["SLURM_JOB_ID"]).values())))

"""One run of one pool of two workers: `python_calls.py POOL CALLS BYTES` prints its figures as JSON."""

import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

WORKERS = 2


def empty():
    pass


def own_pid():
    time.sleep(0.01)
    return os.getpid()


def array(size):
    import numpy

    return numpy.ones(size, "uint8")


@contextmanager
def executor(pool):
    """Each pool yields a function that makes many calls at once, and returns their results."""

    def call(function, count, *arguments):
        return [future.result() for future in [pool.submit(function, *arguments) for _ in range(count)]]

    with pool:
        yield call


@contextmanager
def ray_tasks():
    with tempfile.TemporaryDirectory(prefix="ray.", dir="/tmp") as folder:
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", HOME=folder)
        import ray

        remote = {function: ray.remote(function) for function in (empty, own_pid, array)}
        ray.init(num_cpus=WORKERS, include_dashboard=False, _node_ip_address="127.0.0.1", _temp_dir=folder)
        try:
            yield lambda function, count, *given: ray.get(
                [remote[function].remote(*given) for _ in range(count)]
            )
        finally:
            ray.shutdown()


@contextmanager
def dask_tasks():
    from distributed import Client

    with tempfile.TemporaryDirectory(prefix="dask.") as folder:
        local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": folder}
        with Client(n_workers=WORKERS, threads_per_worker=1, **local) as client:
            yield lambda function, count, *given: client.gather(
                [client.submit(function, *given, pure=False) for _ in range(count)]
            )


def open_pool(name):
    if name == "dask":
        return dask_tasks()
    if name == "ray":
        return ray_tasks()
    if name == "stdlib":
        return executor(ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn")))
    import lwj

    return executor(lwj.Executor(WORKERS))


def seconds(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def main(name, calls, size):
    with open_pool(name) as call:
        while len(set(call(own_pid, 4 * WORKERS))) < WORKERS:
            pass
        call(empty, calls // 10)
        figures = {
            "rate": calls / seconds(call, empty, calls),
            "round trip": statistics.median(seconds(call, empty, 1) for _ in range(calls // 10 + 1)) * 1e6,
        }
        if size:
            call(array, 4 * WORKERS, 1)
            figures["array"] = seconds(call, array, 1, size) * 1000
    print(json.dumps(figures))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))

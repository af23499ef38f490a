"""Durable puts from many clients, and how many share an fsync."""

import multiprocessing
import time
from pathlib import Path

from measure import alternate, instance, require, row, scratch

from lwj.client import connect

CLIENTS = 16


def puts_per_second(clients: int, each: int) -> float:
    """Each client waits for a put to be durable before it sends the next."""
    forking = multiprocessing.get_context("fork")
    all_connected = forking.Barrier(clients + 1)

    def put(number):
        with connect() as client:
            all_connected.wait()
            for serial in range(each):
                client.call("kvs.commit", {"ops": [["put", f"client{number}.key{serial}", b"1"]]})

    processes = [forking.Process(target=put, args=[number]) for number in range(clients)]
    for process in processes:
        process.start()
    all_connected.wait(60)
    began = time.perf_counter()
    for process in processes:
        process.join()
        if process.exitcode:
            raise ChildProcessError("a client has failed")
    return clients * each / (time.perf_counter() - began)


@row(f"KVS puts from {CLIENTS} clients, each durable", "from one client")
def put_rate(effort):
    with instance():
        many, one = effort.of(500), effort.of(1000)
        return alternate(lambda: puts_per_second(CLIENTS, many), lambda: puts_per_second(1, one), 3, "puts/s")


@row(f"KVS puts from {CLIENTS} clients, for each fsync", "from one client", at_least=8)
def puts_per_fsync(effort):
    each = effort.of(300)
    with scratch() as folder:
        trace = Path(folder, "trace")
        # With a seccomp filter, no call but these two is slowed.
        tracer = [require("strace"), "-DD", "-fqq", "--seccomp-bpf", "--trace=fsync,fdatasync", f"-o{trace}"]

        def sharing(clients):
            before = trace.read_text().count("sync(")
            puts_per_second(clients, each)
            return clients * each / (trace.read_text().count("sync(") - before)

        with instance(under=tracer):
            return alternate(lambda: sharing(CLIENTS), lambda: sharing(1), 3, "puts")

"""Real GPUs, through the stand-in for the driver: what it costs to watch them."""

import time

from gpus import with_driver
from measure import Samples, instance, output, row, run
from usage import broker_pid, cpu_milliseconds, family

GPUS = 8
SECONDS = 10


def percent_of_a_core(effort, driver=None):
    """Used by all of lwj's processes, while a job runs on each GPU."""
    run("lwj", "submit", "--array", f"1-{GPUS}", "-g", "1", "sleep", "3600")
    time.sleep(2)
    processes = family(broker_pid())
    tasks = output("pgrep", "-x", "sleep", "-P", ",".join(processes)).split()
    for gpu, pid in enumerate(tasks if driver else ()):
        (driver / f"{gpu}.pids").write_text(f"{pid} 1000 90")
        (driver / f"{gpu}.util").write_text("90")
    before, seconds = cpu_milliseconds(*processes), effort.of(SECONDS)
    time.sleep(seconds)
    return (cpu_milliseconds(*processes) - before) / seconds / 10


@row(f"Sampling {GPUS} GPUs, on the stand-in for the driver", "one core", at_most=0.01)
def sampling(effort):
    with with_driver(GPUS, "--cores", str(GPUS)) as (_, driver):
        sampled = percent_of_a_core(effort, driver)
    with instance("--cores", str(GPUS), "--fake-gpus", str(GPUS)):
        return Samples([sampled - percent_of_a_core(effort)], "%"), Samples([100], "%")

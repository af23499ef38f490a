"""What the machine can do without lwj. Each function returns milliseconds."""

import os
import sys
import time

from measure import CORES, run


def bare_python() -> float:
    return run(sys.executable, "-c", "pass")


def spawn_limit(count: int) -> float:
    """Run /bin/true `count` times, from a process on each core that does nothing but spawn and wait."""
    environment = dict(os.environb)
    began = time.perf_counter()
    spawners = []
    for spawner in range(CORES):
        if pid := os.fork():
            spawners.append(pid)
            continue
        for _ in range(spawner, count, CORES):
            os.waitpid(os.posix_spawn("/bin/true", ["/bin/true"], environment), 0)
        os._exit(0)
    for pid in spawners:
        os.waitpid(pid, 0)
    return (time.perf_counter() - began) * 1000

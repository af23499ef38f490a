"""What one scheduling decision costs, with the scheduler alone: a job ends, one arrives, and some start."""

import random
import time
from collections import deque

from measure import alternate, row

from lwj.resource.inventory import Gpu, Inventory
from lwj_broker.sched.request import ResourceRequest
from lwj_broker.sched.scheduler import Scheduler

G = 1 << 30


class Backlog:
    """A 64-core, 8-GPU node and a queue of steady length, in which no two jobs ask for the same."""

    def __init__(self, waiting: int) -> None:
        self.scheduler = Scheduler()
        gpus = tuple(Gpu(str(index), 80 * G) for index in range(8))
        self.scheduler.add_node(Inventory(0, "host", 64, 512 * G, gpus=gpus))
        self.dice = random.Random(0)
        self.last_id = 0
        self.running: deque[int] = deque()
        for _ in range(waiting):
            self.submit()

    def submit(self) -> None:
        self.last_id += 1
        job = {
            "opts.cores-per-task": self.dice.choice((1, 2, 8)),
            "opts.gpus-per-task": self.dice.choice((0.25, 0.5, 1, 1, 2, 4)),
            "opts.mem": self.dice.randrange(G, 32 * G),
            "walltime": self.dice.choice((0, 600, 3600)),
        }
        self.scheduler.enqueue([self.last_id], ResourceRequest.of(job), 0)

    def microseconds_per_decision(self, count: int) -> float:
        began = time.perf_counter()
        for _ in range(count):
            self.running.extend(job_id for job_id, _ in self.scheduler.schedule(0))
            self.scheduler.release(self.running.popleft(), 0)
            self.submit()
        return (time.perf_counter() - began) * 1e6 / count


@row("A decision, 100,000 different jobs waiting", "1,000 waiting", at_most=2)
def decision(effort):
    many, few = Backlog(1000 + effort.of(99_000)), Backlog(1000)
    count = effort.of(500)
    return alternate(
        lambda: many.microseconds_per_decision(count),
        lambda: few.microseconds_per_decision(count),
        effort.of(7),
        unit="us",
    )

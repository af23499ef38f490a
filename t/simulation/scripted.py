"""A simulation whose requests and faults a script chooses, for coincidences that few seeds reach."""

import itertools

from lwj.job import states
from lwj.resource.inventory import Gpu, Inventory

from .brokers import CrashError
from .simulation import Simulation
from .user import User


class Scripted(Simulation):
    """The script is a generator. It yields conditions, and goes on once they hold.

    Rank 0 is drained unless `uses_rank_0`. Each node has one core and one real GPU.
    """

    def __init__(self, world, state_dir, script, workers=1, timeout=1, uses_rank_0=False):
        inventories = [
            Inventory(rank, name or "host", 1, 1 << 30, gpus=(Gpu("0", uuid=f"GPU-{rank}"),), name=name)
            for rank, name in enumerate(["", *(f"w{number}" for number in range(workers))])
        ]
        self.user = User(world, inventories, drains_rank_0=not uses_rank_0)
        super().__init__(world, state_dir, inventories, self.user, timeout)
        self.user.moves.clear()
        self.user.last_moves.clear()
        self.world, self.workers, self.rank_0 = world, self._workers, self._tree[0]
        for worker in self.workers:
            worker.idle_timeout = None
        self._faults_left = self._worker_faults_left = 0
        self._script = itertools.chain(self._invite(), script(self))
        self._condition = lambda: True
        self._must_crash = False

    def submit(self, seconds, size=1, **fields):
        """With `yield from`, it returns the first id."""
        name = f"s{len(self.user.submissions)}"
        self.user.add({"name": name, "cmdline": ["job", str(seconds), "0"], **fields}, size)
        yield lambda: self.user.submissions[name].ids
        return self.user.submissions[name].ids[0]

    def run_job(self, seconds, **fields):
        job = yield from self.submit(seconds, **fields)
        yield lambda: self.record(job)["state"] == states.RUNNING
        return job

    def await_end(self, job):
        yield lambda: self.record(job)["state"] in states.ENDED
        return self.record(job)

    def crash(self):
        """The script goes on before the next broker has heard from any shell."""
        self._must_crash = True
        yield lambda: not self._must_crash

    def record(self, job):
        return self._brokers.ask("job.info", id=job)

    def state_of(self, worker):
        listed = self._brokers.ask("workers.list")["workers"]
        return next((each["state"] for each in listed if each["name"] == worker.name), None)

    def _invite(self):
        self.user.invite()
        yield lambda: self.user.has_invited and all(self.state_of(each) == "idle" for each in self.workers)

    @property
    def _is_over(self):
        return self._condition is None and super()._is_over

    async def _step(self):
        while self._condition and not self._must_crash and self._condition():
            self._condition = next(self._script, None)
        if self._must_crash:
            self._must_crash = False
            raise CrashError
        return await super()._step()

    def _stay_down(self):
        """No further fault comes with a crash."""

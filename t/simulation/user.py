"""The workload: a user who submits jobs, meddles with them, and repeats what a crash left unanswered."""

import errno
import math
import signal
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from lwj.idset import IdSet


def script_of(cmdline, attempt):
    """How many seconds an attempt runs, and its exit code."""
    _, seconds, failures = cmdline
    return float(seconds), int(attempt <= int(failures))


@dataclass
class Submission:
    fields: dict
    size: int
    ids: range = range(0)  # Known once it is acknowledged.
    max_running: float = math.inf  # The highest limit that it was ever given.
    released: set[int] = field(default_factory=set)  # Those of its jobs for which a release was sent.


class User:
    def __init__(self, world, inventories, drains_rank_0=None):
        self._world = world
        self._has_workers = any(inventory.name for inventory in inventories)
        self._drains_rank_0 = drains_rank_0
        if drains_rank_0 is None:  # Otherwise it would take most jobs from the workers.
            self._drains_rank_0 = self._has_workers and world.chance(0.6)
        self._inventories = inventories[self._drains_rank_0 :]
        self._uses_engine = world.chance(0.15)
        moves = [
            self._submit,
            self._submit,
            self._cancel_some,
            self._kill,
            self._requeue,
            self._hold,
            self._release,
            self._update,
            self._submit_step,
        ]
        self.moves = [self._submit, *world.random.choices(moves, k=world.random.randint(1, 4))]
        self.moves += [self._submit, *world.random.choices(moves, k=2)] * self._has_workers
        self.last_moves = [self._release_all, self._cancel_endless]
        self._next_move_at = world.now
        self._unanswered = {}
        self._requests = 0
        self._limited = set()  # Jobs that were given a walltime after their submission.
        self.has_invited = False
        self.submissions = {}  # By name.
        self.on_cancelled = None  # Called with the ids when a cancel is acknowledged.
        self.cancelled = set()  # Jobs for which a cancel was sent.
        self.requeues = Counter()  # How many were sent, by job.

    @property
    def deadline(self):
        may_move = self.moves or (self.last_moves and not self._unanswered)
        return self._next_move_at if may_move else math.inf

    @property
    def is_waiting(self):
        return bool(self._unanswered)

    @property
    def is_done(self):
        return not (self.moves or self.last_moves or self._unanswered)

    def connect(self, brokers):
        self._brokers = brokers
        for number in self._unanswered:
            self._transmit(number)

    def remove_worker(self, name, force):
        self.send("workers.remove", names=[name], force=force)

    def invite(self):
        self.send("workers.invite", lambda _: setattr(self, "has_invited", True))
        if self._drains_rank_0:
            self.send("resource.drain", ranks="0", gpu=None, reason="it is the login node")

    def move(self):
        if self._has_workers and not self._requests:
            self.invite()
            self._next_move_at += self._world.one_of(0, 0.05)
            return
        move = (self.moves or self.last_moves).pop(0)
        acknowledged = [each for each in self.submissions.values() if each.ids]
        (move if acknowledged else self._submit)(acknowledged)
        self._next_move_at = self._world.now + self._world.one_of(0, 0.001, 0.003, 0.003, 0.01, 0.01, 0.2)
        if self._has_workers and self._world.chance(0.15):
            self._next_move_at += self._world.one_of(1, 3)

    def _submit(self, acknowledged):
        world = self._world
        name, size = f"s{len(self.submissions)}", world.one_of(1, 1, 1, 1, 2, 4, 6)
        seconds = world.one_of(0.001, 0.001, 0.002) if size > 2 else world.one_of(0.001, 0.01, 0.1, math.inf)
        if self._has_workers and world.chance(0.4 if size <= 2 else 0.1):
            seconds = world.one_of(4, 8)  # As long as an outage.
        fields = {"name": name, "cmdline": ["job", str(seconds), world.one_of("0", "0", "0", "0", "1", "2")]}
        is_for_engine = self._uses_engine and size <= 2 and world.chance(0.6)
        fields |= {"on": "slurm"} if is_for_engine else self._resources(size)
        options = {"priority": (0.3, (-1, 1, 2)), "retries": (0.35, (1, 2)), "hold": (0.1, (True,))}
        options["requeue"] = 0.3, (True,)
        options["preemptible"] = 0.3 * (not is_for_engine), (True,)
        options["walltime"] = 0.25, (1, 2)
        options["max_running"] = 0.25 * (size > 1), (1, 2)
        for option, (probability, values) in options.items():
            if world.chance(probability):
                fields[option] = world.one_of(*values)
        for option, probability in (("after", 0.25), ("after_any", 0.1)):
            if acknowledged and world.chance(probability):
                fields[option] = str(IdSet(self._some_jobs(acknowledged)[1]))
        self.add(fields, size)

    def _submit_step(self, acknowledged):
        """Not in a job of an array, which the next may follow before the step is known."""
        if parents := [each.ids[0] for each in acknowledged if each.size == 1 and "jobid" not in each.fields]:
            cmdline = ["job", str(self._world.one_of(0.01, 8, math.inf)), "0"]
            self.add({"name": f"s{len(self.submissions)}", "cmdline": cmdline, "jobid": parents[-1]}, 1)

    def add(self, fields, size):
        name = fields["name"]
        submission = Submission(fields, size, max_running=fields.get("max_running", math.inf))
        self.submissions[name] = submission

        def accepted(reply):
            submission.ids = range(reply["first"], reply["last"] + 1)

        array = {"array": f"1-{size}"} if size > 1 else {}
        self.send("job.add", accepted, fields=fields, token=name.encode(), **array)

    def _resources(self, size):
        world, nodes = self._world, self._inventories
        resources = {}
        if size <= 2 and world.chance(0.5):
            resources["nnodes"] = resources["ntasks"] = world.random.randint(1, len(nodes))
        elif world.chance(0.3):
            resources[world.one_of("ntasks", "cores_per_task")] = nodes[0].cores
        if "ntasks" not in resources or "nnodes" in resources:
            resources["gpus_per_task"] = world.one_of(0, 0, 0, 0.5, 1, 2)
        return resources

    def _some_jobs(self, acknowledged):
        submission = self._world.one_of(*acknowledged, acknowledged[-1])
        first = self._world.random.randrange(submission.size)
        return submission, submission.ids[first : first + self._world.one_of(1, 1, 2, 6)]

    def _cancel_some(self, acknowledged):
        self.cancel(self._some_jobs(acknowledged)[1])

    def cancel(self, ids):
        self.cancelled.update(ids)
        self.send("job.cancel", lambda _: self.on_cancelled(ids), jobs=_selection(ids))

    def _kill(self, acknowledged):
        number = int(self._world.one_of(signal.SIGTERM, signal.SIGKILL))
        self.send("job.kill", jobs=_selection(self._some_jobs(acknowledged)[1]), signal=number)

    def _requeue(self, acknowledged):
        self.send("job.requeue", jobs=_selection(self._some_jobs(acknowledged)[1]))

    def _hold(self, acknowledged):
        self.send("job.hold", jobs=_selection(self._some_jobs(acknowledged)[1]))

    def _release(self, acknowledged):
        submission, ids = self._some_jobs(acknowledged)
        submission.released.update(ids)
        self.send("job.release", jobs=_selection(ids))

    def _update(self, acknowledged):
        submission, ids = self._some_jobs(acknowledged)
        option = self._world.one_of("priority", "walltime", "max_running")
        value = self._world.one_of(1, 2, 3)
        if option == "max_running":
            submission.max_running = max(submission.max_running, value)
        limited = ids if option == "walltime" else ()
        self.send(
            "job.update",
            lambda _: self._limited.update(limited),
            jobs=_selection(ids),
            fields={option: value},
        )

    def _release_all(self, acknowledged):
        for submission in acknowledged:
            submission.released.update(submission.ids)
        self.send("job.release", jobs={"all": True})

    def _cancel_endless(self, acknowledged):
        """Those that were cancelled or given a walltime before are left alone, for that must have held."""
        for submission in acknowledged:
            fields = submission.fields
            is_endless = script_of(fields["cmdline"], 1)[0] == math.inf and "walltime" not in fields
            spared = self._limited if "on" in fields else self._limited | self.cancelled
            if is_endless and (ids := [job for job in submission.ids if job not in spared]):
                self.cancel(ids)

    def send(self, topic, on_success=lambda reply: None, **body):
        self._requests += 1
        self._unanswered[self._requests] = topic, body, on_success
        self._transmit(self._requests)

    def _transmit(self, number):
        topic, body, _ = self._unanswered[number]
        if topic == "job.requeue":
            self.requeues.update(IdSet.parse(body["jobs"]["ids"]))
        self._world.note("user", topic, f"#{number}", body)
        self._brokers.request(topic, body, partial(self._answered, number))

    def _answered(self, number, succeeded, payload):
        topic, _, on_success = self._unanswered.pop(number)
        self._world.note("user", "is answered" if succeeded else "is refused", f"#{number}", payload)
        if succeeded:
            on_success(payload)
        elif (topic, payload[0]) != ("workers.remove", errno.ENOENT):  # The worker may have left already.
            assert topic not in ("job.cancel", "job.release"), f"{topic} was refused: {payload}"
            assert payload[0] not in (errno.EIO, errno.EPROTO, errno.ENOENT), f"{topic} failed: {payload}"


def _selection(ids):
    return {"ids": str(IdSet(ids))}

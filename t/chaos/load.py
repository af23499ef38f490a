"""Users who keep an instance busy through its commands, and remember what they were told."""

import itertools
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lwj.client import connect
from lwj.errors import LwjError
from lwj.job import states

TASK = str(Path(__file__).with_name("task.sh"))
ARRAY_SIZE = 150
LINES = 20_000


@dataclass
class Submission:
    code: int
    count: int = 1
    retries: int = 0
    first_id: int | None = None  # Once it has been printed.
    is_cancelled: bool = False


class Load:
    def __init__(self, size, *, may_repeat_output):
        self._may_repeat_output = may_repeat_output
        self.submissions = {}  # By name.
        self.answered_writes = set()
        self.failed_commands = []  # Those that nobody killed.
        self.wrong_outputs = []
        self.clients = set()
        self.habits = [self.gpu_job, self.long_gpu_job, self.array, self.attached, self.cancel]
        self.habits += [self.write, self.write_in_a_burst]
        if size > 1:
            self.habits.append(self.wide_job)
        self._serials = itertools.count()

    def gpu_job(self, dice):
        submission = Submission(dice.choice([0, 0, 3]), retries=dice.choice([0, 2]))
        if ids := self._submit(submission, _seconds(dice), "-g1"):
            self._run("lwj", "wait", ids, codes=(0, 3))

    def long_gpu_job(self, dice):
        """It outlasts the restart of a broker, which must then keep the others off its GPU."""
        if ids := self._submit(Submission(0), "2.5", "-g1"):
            self._run("lwj", "wait", ids)

    def wide_job(self, dice):
        if ids := self._submit(Submission(0, retries=dice.choice([0, 1])), _seconds(dice), "-N2", "-g1"):
            self._run("lwj", "wait", ids)

    def array(self, dice):
        """Jobs so short that they are prefetched. A hold has some of those recalled."""
        if ids := self._submit(Submission(0, ARRAY_SIZE), "0", f"--array=1-{ARRAY_SIZE}"):
            if dice.random() < 0.5:
                is_answered = self._run("lwj", "hold", ids, codes=(0, 1)) is not None
                # The request of a command that was killed may take effect after any number of releases.
                while self._run("lwj", "release", ids) is None or not (is_answered or self._have_ended(ids)):
                    pass
            self._run("lwj", "wait", ids)

    def gpu_array(self, dice):
        """Short jobs that lock their GPUs. With two cores each, they are spread over the shells."""
        options = (f"--array=1-{ARRAY_SIZE}", "-g1", "-c2")
        if ids := self._submit(Submission(0, ARRAY_SIZE), "0.001", *options):
            self._run("lwj", "wait", ids)

    def attached(self, dice):
        name = self._name(Submission(0))
        printed = self._run("wreckrun", "-J", name, TASK, _seconds(dice), "0", str(LINES))
        written = "".join(f"{line + 1}\n" for line in range(LINES)) * 2
        if printed not in (None, written) and not (self._may_repeat_output and _holds_all(printed, written)):
            self.wrong_outputs.append(name)

    def write(self, dice):
        key = f"k{next(self._serials)}"
        if self._run("kvs", "put", f"chaos.{key}={key}") is not None:
            self.answered_writes.add(key)

    def write_in_a_burst(self, dice):
        """With no process to start and no retry, so that a kill is likely to fall close to an answer."""
        with suppress(LwjError), connect() as client:
            for _ in range(50):
                key = f"k{next(self._serials)}"
                client.call("kvs.commit", {"ops": [("put", f"chaos.{key}", b"1")]})
                self.answered_writes.add(key)

    def cancel(self, dice):
        submission = Submission(0, is_cancelled=True)
        if ids := self._submit(submission, _seconds(dice), "-g1"):
            self._run("lwj", "cancel", ids, codes=(0, 1))  # It may have ended already.
            self._run("lwj", "wait", ids, codes=(0, 1, 143))

    def _have_ended(self, ids):
        return self._run("lwj", "jobs", "--json", f"--state={','.join(states.OPEN)}", ids) == "[]\n"

    def _name(self, submission):
        name = f"job{next(self._serials)}"
        self.submissions[name] = submission
        return name

    def _submit(self, submission, seconds, *options):
        options = (*options, "-J", self._name(submission), f"--retries={submission.retries}")
        printed = self._run("lwj", "submit", *options, TASK, seconds, str(submission.code))
        if printed:
            submission.first_id = int(printed.partition("-")[0])
        return printed and printed.strip()

    def _run(self, *argv, codes=(0,)):
        """What it printed, or None if it failed or was killed."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(argv, text=True, **pipes) as client:
            self.clients.add(client)
            printed, said = client.communicate()
            self.clients.remove(client)
        if client.returncode > 0 and (client.returncode not in codes or "Traceback" in said):
            self.failed_commands.append(f"{' '.join(argv)}: {said.strip()}")
        return printed if client.returncode in codes else None


def _holds_all(printed, written):
    rest = iter(printed)
    return all(character in rest for character in written)


def _seconds(dice):
    return f"{dice.uniform(0.05, 0.9):.2f}"

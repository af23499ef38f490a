"""`run.py SCENARIO KILLS SEED`: kill parts of a busy instance at random, and then check the promise.

It works in the current folder, and kills only its own descendants. The seed fixes the delays, the kinds of
victim and each user's habits, but not how the machine interleaves them.
"""

import ctypes
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

sys.path.append(str(Path(__file__).parents[1]))

import audit
from load import Load
from machines import Machines, machine_of
from supervisor import PR_SET_CHILD_SUBREAPER, descendants

from lwj.job import states

TIMEOUT = 120
# On a slow machine no rank may be taken for lost, and no shell may tire of starting brokers.
SETTINGS = "[instance]\nsilence = 3600\nfanout = 2\nshells = 3\ninterface = 'lo'\n"
# Only the timeouts end the jobs of a worker that left while rank 0 was down.
IMPATIENT_SETTINGS = (
    "instance.silence = 10\ninstance.interface = 'lo'\nworkers.timeout = 5\njobs.kill-grace = 1\n"
)
NODE = "--cores=6", "--gpus=2"


class Scenario(NamedTuple):
    size: int
    victims: tuple[str, ...]
    only_arrays: bool = False  # Beside other work, few jobs are short enough for a helper shell.
    workers: int = 0  # They run all of the jobs.

    @property
    def is_harmless(self):
        """Whether no job may fail and no command either."""
        return set(self.victims) <= {*ENDS_OF_LINKS, "client"}


ENDS_OF_LINKS = "broker", "worker-broker", "worker-broker", "broker worker-broker"
PARTS_OF_WORKERS = "join", "join", "worker-shell", "worker-broker", "join worker-broker worker-shell"
SCENARIOS = {
    "brokers": Scenario(1, ("broker", "broker", "broker", "client")),
    "everything": Scenario(1, ("broker", "broker", "shell", "shell", "broker shell", "client")),
    "helpers": Scenario(1, ("broker", "broker", "helper", "helper", "shell", "shell helper"), True),
    "roots": Scenario(4, ("broker", "broker", "broker", "client")),
    "tree": Scenario(4, ("broker", "shell", "shell", "shell", "broker shell", "client")),
    "links": Scenario(1, (*ENDS_OF_LINKS, "client"), workers=2),
    "workers": Scenario(1, (*PARTS_OF_WORKERS, "broker", "broker join", "broker worker-shell"), workers=2),
}


class Instance:
    def __init__(self, scenario):
        Path("config.toml").write_text(IMPATIENT_SETTINGS if "join" in scenario.victims else SETTINGS)
        options = f"--size={scenario.size} --state-dir=state --config=config.toml"
        self._start = ["lwj", "start", "--detach", *NODE, *options.split()]
        self.starts_by_hand = 0
        os.environ["FLUX_URI"] = subprocess.check_output(self._start, text=True).strip()
        if scenario.workers:
            self.ask("lwj", "invite", "invitation")
            self.ask("lwj", "drain", "0")
        self.machines = Machines(scenario.workers, NODE)

    def await_broker(self):
        """If a broker and its shell have died together, it is for the user to start the next."""
        deadline = time.monotonic() + TIMEOUT
        while subprocess.run(["lwj", "getattr", "rank"], capture_output=True).returncode:
            self.starts_by_hand += 1
            started = subprocess.run(self._start, capture_output=True, env=os.environ | {"FLUX_URI": ""})
            assert time.monotonic() < deadline, started.stderr

    def ask(self, *argv):
        return subprocess.check_output(argv, text=True, timeout=TIMEOUT)


def candidates(kind, load):
    if kind == "client":
        return [client.pid for client in list(load.clients)]
    family = descendants()
    found = [pid for pid, command in family.items() if kind_of(pid, command) == kind]
    # Between its fork and its exec, a task looks just like its shell.
    return [pid for pid in found if family.get(parent_of(pid)) != family[pid]]


def kind_of(pid, command):
    if " join invitation " in command:
        return "join"
    if " lwj_shell" in command:
        kind = "helper" if "helper" in command.split() else "shell"
    elif " lwj_broker" in command and "--rank=" not in command:
        kind = "broker"
    else:
        return None
    return f"worker-{kind}" if machine_of(pid) else kind


def parent_of(pid):
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return None


def strike(kinds, load, dice):
    """Returns whether there was anybody to kill."""
    choice = dice.random()
    choices = [sorted(candidates(kind, load), key=lambda pid: (machine_of(pid), pid)) for kind in kinds]
    pids = [found[int(choice * len(found))] for found in choices if found]
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return bool(pids)


def give_helpers_time(load):
    """On a slow machine no job may be short enough for one."""
    deadline = time.monotonic() + 5
    while not candidates("helper", load) and time.monotonic() < deadline:
        time.sleep(0.1)


def live(habit, dice, is_over):
    while not is_over.is_set():
        habit(dice)
        is_over.wait(dice.uniform(0, 0.3))


def wreak_havoc(instance, scenario, load, kills, seed):
    dice, is_over = random.Random(seed), threading.Event()
    users = [
        threading.Thread(target=live, args=(habit, random.Random(dice.random()), is_over), daemon=True)
        for habit in load.habits
    ]
    for user in users:
        user.start()
    while kills:
        if scenario.only_arrays:
            give_helpers_time(load)
        time.sleep(dice.uniform(0, 1))
        if not strike(dice.choice(scenario.victims).split(), load, dice):
            instance.await_broker()
            continue
        kills -= 1
        if dice.random() < 0.7:  # Otherwise the next blow may fall in the midst of the recovery.
            instance.await_broker()
    instance.await_broker()
    is_over.set()
    deadline = time.monotonic() + TIMEOUT
    for user in users:
        user.join(deadline - time.monotonic())
    return [f"a command hangs: {' '.join(client.args)}" for client in list(load.clients)]


def main(name, kills, seed):
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.mkdir("locks")
    scenario = SCENARIOS[name]
    instance = Instance(scenario)
    # What another rank had sent to a shell of rank 0 that died is sent again.
    nodes = scenario.workers or scenario.size
    load = Load(nodes, may_repeat_output=nodes > 1 and not scenario.is_harmless)
    if scenario.only_arrays:
        load.habits = [load.array, load.gpu_array]
    try:
        instance.ask("kvs", "mkdir", "chaos")
        found = wreak_havoc(instance, scenario, load, int(kills), seed)
        if not found:  # The jobs of clients that were killed may be left.
            subprocess.run(
                ["lwj", "wait", "--state=" + ",".join(states.OPEN)],
                capture_output=True,
                timeout=TIMEOUT,
            )
        jobs = json.loads(instance.ask("lwj", "jobs", "--all", "--json"))
        keys = set(instance.ask("kvs", "ls", "-1", "chaos").split())
    finally:
        subprocess.run(["lwj", "stop", "--force"])
        instance.machines.shut_down()
    found += audit.violations(load, jobs, keys, may_lose_attempts=not scenario.is_harmless)
    if scenario.is_harmless and instance.starts_by_hand:
        found.append("a broker had to be started by hand")
    ends = ", ".join(f"{count} {state}" for state, count in Counter(job["state"] for job in jobs).items())
    print(f"{name}, seed {seed}: {kills} kills; jobs: {ends}; {len(load.answered_writes)} writes")
    if scenario.workers:
        print(instance.machines.summary())
    print(f"{len(found)} violations", *found[:40], sep="\n")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

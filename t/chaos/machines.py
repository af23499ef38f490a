"""The machines that serve an instance as workers. Each joins again whenever its worker has left or died."""

import os
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import psutil
from supervisor import descendants

_VARIABLE = "CHAOS_MACHINE"
_LOOK_SECONDS = 0.2


def machine_of(pid):
    """The name of the machine whose worker the process is a part of, or the empty string."""
    with suppress(psutil.Error):
        return psutil.Process(pid).environ().get(_VARIABLE, "")
    return ""


class Machines:
    def __init__(self, count, options):
        self._options = options
        self._is_over = threading.Event()
        self._keepers = [
            threading.Thread(target=self._keep, args=[f"w{n}"], daemon=True) for n in range(count)
        ]
        for keeper in self._keepers:
            keeper.start()

    def shut_down(self):
        self._is_over.set()
        for keeper in self._keepers:
            keeper.join()

    def summary(self):
        said = Path("workers.log").read_text()
        return f"workers: {said.count(': joined as')} joins, {said.count(': rejoined as')} rejoins"

    def _keep(self, name):
        command = ["lwj", "join", "invitation", f"--name={name}", *self._options]
        with open("workers.log", "a") as log:
            while not self._is_over.is_set():
                with subprocess.Popen(command, stderr=log, env=os.environ | {_VARIABLE: name}) as join:
                    while join.poll() is None and not self._is_over.wait(_LOOK_SECONDS):
                        pass
                    join.terminate()
                # Beside a broker that is still leaving, the next would be a second worker on the same GPUs.
                while _has_broker(name) and not self._is_over.wait(_LOOK_SECONDS):
                    pass


def _has_broker(name):
    return any(" lwj_broker" in command and machine_of(pid) == name for pid, command in descendants().items())

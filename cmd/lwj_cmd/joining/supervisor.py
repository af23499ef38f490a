"""Holding a worker's folder, and starting one broker after another there until the worker leaves."""

import fcntl
import itertools
import os
import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from lwj import places, workers
from lwj.host.backoff import Backoff
from lwj.host.spawning import spawn_apart
from lwj.instance import broker_command
from lwj_cmd.terminal import warn

_STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_LOCK_FD = 3
_KEEPS_DYING_SECONDS = 30


class Folder(NamedTuple):
    path: str
    lock: int

    def keep(self, invitation: workers.Invitation) -> None:
        """The user's file may be gone by the time that the link drops."""
        with open(
            os.open(f"{self.path}/{workers.INVITATION_FILE}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600),
            "w",
        ) as file:
            file.write(invitation.text())


def path_of(identity: str) -> str:
    return places.instance_dir(f"worker {os.uname().nodename} {identity}")


def take_folder(identity: str) -> Folder | None:
    """None if a live worker has it. The folder of one that was killed makes this one its successor."""
    path = path_of(identity)
    os.makedirs(path, 0o700, exist_ok=True)
    with suppress(FileNotFoundError):
        lock = os.open(path, os.O_RDONLY)
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(lock).st_nlink:  # A worker that leaves removes its folder.
                return Folder(path, lock)
        os.close(lock)
    return None


def take_free_folder(identity: str) -> Folder:
    return next(filter(None, (take_folder(f"{identity} {number}") for number in itertools.count())))


def supervise(folder: Folder, options: Mapping[str, Any]) -> int:
    """Returns the exit code of the last broker."""
    given = {**options, "worker": folder.path, "lock_fd": _LOCK_FD, "starter": os.getpid()}
    # One that is ignored, as SIGHUP is under nohup, stays so.
    stops = {number for number in _STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, {*stops, signal.SIGCHLD})
    os.set_inheritable(folder.lock, True)  # In case it has the right number already.
    backoff, has_given_up = Backoff(), False
    while True:
        is_last = given.get("end") == 0
        pid = spawn_apart(broker_command(given), {_LOCK_FD: folder.lock})
        backoff.serves(time.monotonic())
        while not (reaped := os.waitpid(pid, os.WNOHANG))[0]:
            if (number := signal.sigwait({*stops, signal.SIGCHLD})) != signal.SIGCHLD and not is_last:
                # A broker that is not connected dies of it. The next is out of time, and only clears up.
                given["end"] = 0
                os.kill(pid, number)
        code = os.waitstatus_to_exitcode(reaped[1])
        if is_last or not (code < 0 or code in (workers.REJOIN_EXIT, workers.CRASH_EXIT)):
            return int(has_given_up) or abs(code)
        if code != workers.REJOIN_EXIT and given.get("end") != 0:
            delay = backoff.delay(time.monotonic(), _KEEPS_DYING_SECONDS)
            has_given_up = delay is None
            warn(f"lwj join: the broker has died; {'giving up' if has_given_up else 'starting another'}")
            time.sleep(delay or 0)
            if has_given_up:
                given["end"] = 0

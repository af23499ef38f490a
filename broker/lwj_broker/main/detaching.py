"""A broker's first step. It loads little, because after a fork each page that is touched must be copied."""

import os
import resource
from contextlib import suppress
from typing import Any

from lwj import places
from lwj.host.processes import raise_descriptor_limit
from lwj.job import outcome


def leave_the_starter_behind(given: dict[str, Any]) -> None:
    """Hold on to nothing of whoever started this broker: someone may be waiting for a pipe to close."""
    kept = {0, 1, 2, given.get("ready_fd"), given.get("parent_fd"), given.get("lock_fd")}
    if "default" not in given and os.environ.get("PMI_FD", "").isdigit():
        kept.add(int(os.environ["PMI_FD"]))
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd not in kept:
            os.closerange(fd, fd + 1)
        elif fd > 2 and os.path.exists(f"/proc/self/fd/{fd}"):
            os.set_inheritable(fd, False)
    if "ready_fd" in given and "starter" not in given:
        _detach(given["ready_fd"])
    if "restarted_in" in given:
        with suppress(OSError):  # Variables such as LWJ_CONFIG may hold relative paths.
            os.chdir(given["restarted_in"])
    if "default" in given:
        _shed_restrictions()
    os.umask(0o077)
    raise_descriptor_limit()


def _shed_restrictions() -> None:
    """The default instance serves all of a user's terminals. What it cannot shed is up to `Restrictions`."""
    if not places.allocation():
        with suppress(OSError):  # Process 1 has all but the isolated CPUs.
            os.sched_setaffinity(0, os.sched_getaffinity(0) | os.sched_getaffinity(1))
    for number in (resource.RLIMIT_AS, resource.RLIMIT_CPU, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE):
        resource.setrlimit(number, (resource.getrlimit(number)[1],) * 2)


def _detach(ready_fd: int) -> None:
    """Go on in a child. The parent stays until that has spoken, to pass on its exit code if it never does."""
    reading, writing = os.pipe()
    if pid := os.fork():
        os.close(writing)
        with open(reading, "rb") as from_child:
            said = from_child.read()
        with suppress(BrokenPipeError), open(ready_fd, "wb") as to_starter:
            to_starter.write(said)
        os._exit(0 if said else outcome.exit_code(os.waitpid(pid, 0)[1]))
    os.dup2(writing, ready_fd, inheritable=False)
    os.close(reading)
    os.close(writing)

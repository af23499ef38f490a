"""Starting the default instance, which its first client does."""

from __future__ import annotations

import errno
import fcntl
import os
import time

from lwj import places
from lwj.client import login_nodes
from lwj.errors import LwjError
from lwj.host.processes import first_ancestor_without
from lwj.instance import start_broker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_OWNER_TIMEOUT = 60.0


def start(is_up: Callable[[], bool]) -> None:
    """Return once the default instance is up. If several clients race here, only one starts it."""
    login_nodes.tell()
    state_dir = places.default_state_dir()
    folder = places.instance_dir(state_dir)
    os.makedirs(folder, 0o700, exist_ok=True)
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        deadline = time.monotonic() + _OWNER_TIMEOUT
        while not is_up():
            try:
                start_broker({"default": True, "state_dir": state_dir, "batch_job": _batch_job()})
                return
            except LwjError as error:
                # The state has an owner, which is about to leave or to remake its socket.
                if error.errno != errno.EBUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.2)
    finally:
        os.close(lock)


def _batch_job() -> int | None:
    """A process that lasts as long as this batch job. Not every site kills what a job leaves behind."""
    variable = next((name for name in places.ALLOCATION_VARIABLES.values() if os.environ.get(name)), None)
    return first_ancestor_without(variable) if variable else None

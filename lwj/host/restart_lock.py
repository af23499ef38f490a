"""The restart lock: a lock beside a broker's socket, held by whoever will see to it that a new broker
follows.

It tells a client that finds nobody listening whether to wait. Being a lock, it cannot outlive its holders.
"""

import fcntl
import os

_NAME = "vigil"


def keep(runtime_dir: str) -> int:
    """Returns the descriptor that holds it. Raises `OSError`."""
    fd = os.open(f"{runtime_dir}/{_NAME}", os.O_RDWR | os.O_CREAT, 0o600)
    fcntl.flock(fd, fcntl.LOCK_SH)
    return fd


def is_kept(runtime_dir: str) -> bool:
    """Of two who ask in the same instant, one may hear a wrong yes, so ask again while you wait."""
    try:
        with open(f"{runtime_dir}/{_NAME}", "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False

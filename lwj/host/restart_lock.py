"""The restart lock: a lock beside a broker's socket, held by each process that would restart the broker.

It tells a client that finds nobody listening whether to wait. Being a lock, it cannot outlive its holders.
"""

import fcntl
import os

_NAME = "vigil"  # Shells of every version must lock the same file.


def keep(runtime_dir: str) -> int:
    """Returns the descriptor that holds it. Raises `OSError`."""
    fd = os.open(f"{runtime_dir}/{_NAME}", os.O_RDWR | os.O_CREAT, 0o600)
    fcntl.flock(fd, fcntl.LOCK_SH)
    return fd


def is_kept(runtime_dir: str) -> bool:
    """If two processes ask at once, one may wrongly get True, so ask again while you wait."""
    try:
        with open(f"{runtime_dir}/{_NAME}", "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False

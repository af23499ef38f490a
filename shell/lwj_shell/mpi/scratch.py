"""The folder for a job's shared memory, which must not outlast the job.

Its shell holds a lock on it. So the folders of a shell that was killed are known, and go with the next job.
"""

import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from glob import glob

_IN_MEMORY = "/dev/shm"


class Scratch:
    def __init__(self, mark: str) -> None:
        parent = _IN_MEMORY if os.access(_IN_MEMORY, os.W_OK) else tempfile.gettempdir()
        prefix = f"{mark}.{os.geteuid()}."
        for name in glob(f"{prefix}*", root_dir=parent):
            with suppress(OSError):
                _remove_if_abandoned(os.path.join(parent, name))
        # It gets its name once it is locked, or another shell might take it for abandoned.
        hidden = tempfile.mkdtemp(prefix=f".{prefix}", dir=parent)
        self._lock = _open_folder(hidden)
        with suppress(OSError):  # Where folders cannot be locked, none is ever taken for abandoned.
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        self.path = os.path.join(parent, os.path.basename(hidden).removeprefix("."))
        os.rename(hidden, self.path)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._lock)


def _open_folder(path: str) -> int:
    return os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)


def _remove_if_abandoned(path: str) -> None:
    folder = _open_folder(path)
    try:
        if os.fstat(folder).st_uid == os.geteuid():
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(path)
    finally:
        os.close(folder)

"""A copy of a stopped instance's state, in which a broker can look without changing the original."""

import errno
import fcntl
import os
import shutil
from contextlib import suppress

from lwj.errors import LwjError, quoted
from lwj.output import spool
from lwj_broker.storage import store_file


def copy_for_reading(source: str, target: str) -> None:
    """Even reading an SQLite file may fold its log in, and an older format must be migrated."""
    store = store_file.path_in(source)
    if not os.path.isfile(store):
        raise LwjError(f"{quoted(source)} holds no state; lwj instances lists those that do", errno.ENOENT)
    if os.stat(store).st_uid != os.geteuid():
        raise LwjError(f"refusing {quoted(store)}, which belongs to another user; name a folder of your own")
    _refuse_if_owned(source)
    shutil.copyfile(store, store_file.path_in(target))
    with suppress(FileNotFoundError):
        shutil.copyfile(store_file.log_of(store), store_file.log_of(store_file.path_in(target)))
    if os.path.isdir(spool.folder_in(source)):
        os.symlink(spool.folder_in(source), spool.folder_in(target))


def _refuse_if_owned(source: str) -> None:
    with suppress(FileNotFoundError), open(f"{source}/owner", errors="replace") as owner:
        try:
            fcntl.flock(owner, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            cause = f"the state in {quoted(source)} is in use by {quoted(owner.read(128).strip())}"
            raise LwjError(f"{cause}; run this on that host", errno.EBUSY) from None
        except OSError:  # Not every file system has locks.
            pass

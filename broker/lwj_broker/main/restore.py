"""`python -m lwj_broker.main.restore PROG FILE STATE_DIR`, the process that `lwj restore` becomes.

It is part of the broker because only the broker knows the store's format.
"""

import errno
import os
import sqlite3
import sys
import tarfile
import tempfile
from io import BufferedReader

from lwj import dumps
from lwj.errors import LwjError, counted, printable, quoted
from lwj.output import spool
from lwj_broker.job.table import JobTable
from lwj_broker.resource import worker_records
from lwj_broker.storage import ownership, store_file
from lwj_broker.storage.store import Store
from lwj_broker.sweeps import snapshots

_STORE_FILES = (store_file.FILE_NAME, store_file.log_of(store_file.FILE_NAME))
_INTERRUPTED = 130
_RESTORED = "this instance was restored from a dump"


def restore(source: BufferedReader, name: str, state_dir: str) -> int:
    """Fill a state folder that has no store, and return the number of jobs that wait, which are now held."""
    ownership.claim_state_dir(state_dir)
    path = store_file.path_in(state_dir)
    if os.path.lexists(path):
        cause = f"{quoted(state_dir)} holds a store already"
        raise LwjError(f"{cause}; move that folder aside, or name a new one with --state-dir", errno.EEXIST)
    with tempfile.TemporaryDirectory(prefix="restoring.", dir=state_dir) as draft:
        try:
            dumps.unpack(source, draft, _STORE_FILES)
            if not os.path.exists(store_file.path_in(draft)):
                raise tarfile.ReadError("it holds no store")
            held, last_id = _detach_from_original(draft)
        except (*dumps.DAMAGE, sqlite3.DatabaseError) as error:
            raise LwjError(f"{quoted(name)} is no whole dump ({error}); make one with lwj dump") from None
        except LwjError as error:
            raise LwjError(str(error).replace(store_file.path_in(draft), name), error.errno) from None
        _drop_output_after(last_id, spool.folder_in(draft))
        store_file.set_leftovers_aside(state_dir)
        os.rename(spool.folder_in(draft), spool.folder_in(state_dir))
        os.rename(store_file.path_in(draft), path)
    store_file.sync(state_dir)
    return held


def _detach_from_original(folder: str) -> tuple[int, int]:
    """The original may still be running. Hold the waiting jobs, and forget its workers and engine jobs.

    Returns the number of jobs that are held, and the highest id that was given out.
    """
    store = Store(folder)
    (result,) = store.read("PRAGMA quick_check(1)").fetchone()
    if result != "ok":
        raise sqlite3.DatabaseError(result.splitlines()[-1])
    table = JobTable(store)
    table.load_active()
    for job in table.active.values():
        if job.attempt.engine:
            job.attempt.abort_reason = f"{_RESTORED}, which leaves its {job.spec.engine} job to the original"
    held = table.hold_all()
    snapshots.leave_to_original(store)
    if store.has_table(worker_records.TABLE):
        from lwj_broker.workers.restoring import let_workers_go

        let_workers_go(store, _RESTORED)
    store.commit()
    store.close()
    if store.failure or os.path.exists(store_file.log_of(store.path)):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), os.path.dirname(folder))
    store_file.sync(store.path)
    return held, table.last_id


def _drop_output_after(last_id: int, folder: str) -> None:
    """Those jobs were submitted while the dump was being made, and new ones will get their ids."""
    for job_id in spool.job_ids(folder):
        if job_id > last_id:
            spool.remove(spool.path_of(folder, job_id))


def main(prog: str, path: str, state_dir: str) -> str | int:
    """Return what `sys.exit` takes: a code, or the message of a failure."""
    os.umask(0o077)
    try:
        with open(0 if path == "-" else path, "rb") as source:
            held = restore(source, path, state_dir)
    except LwjError as error:
        return printable(f"{prog}: {error}")
    except OSError as error:
        return printable(f"{prog}: {error.filename or state_dir}: {error.strerror or error}")
    except KeyboardInterrupt:
        return _INTERRUPTED
    if held:
        jobs = f"{counted(held, 'waiting job')} in {quoted(state_dir)}"
        print(f"{prog}: held {jobs}, lest any run twice; lwj release --all lets them go", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""Write t/stores/format-N for the present format: a state folder with a job in every state.

Run it once for each new format, and keep the older folders: t7105-upgrade.t opens them all. It uses the
broker's own tables, but no process, so nothing of the machine that it runs on gets in.
"""

import shutil
from pathlib import Path
from types import SimpleNamespace

from lwj.job import outcome, states, views
from lwj.job.totals import totals
from lwj.messages.launch import NodeAllocation
from lwj.output import spool
from lwj_broker.core.rounds import Rounds
from lwj_broker.job.manager import JobManager
from lwj_broker.job.requests.counts import Counts
from lwj_broker.job.requests.wait import Waits
from lwj_broker.job.table import JobTable
from lwj_broker.kvs.stored import StoredKeys
from lwj_broker.storage import store_file
from lwj_broker.storage.store import Store

TIME = 1_700_000_000.0
ENVIRON = {"PATH": "/usr/bin:/bin", "GREETING": "hello"}


def add(manager, name, line, state=states.SUBMITTED, indexes=None, lines=None, **more):
    request = {"name": name, "cmdline": ["sh", "-c", line], "cwd": "/", "environ": ENVIRON, **more}
    fields = views.job_of(views.check_request(request))
    fields |= totals(fields) | {"create-time": TIME, "awaited": True}
    if indexes:
        fields["array"] = manager.table.last_id + 1
    spec = manager.table.add(fields, state, indexes=indexes, lines=lines)
    manager.added(spec, ())
    return manager.table.get(spec.ids[0])


def add_jobs(manager):
    add(manager, "reserved", "true", states.RESERVED)
    for state, code in ((states.COMPLETE, 3), (states.FAILED, 127), (states.CANCELLED, outcome.NEVER_RAN)):
        job = add(manager, state, "echo from the past; exit 3")
        job.own["exit_code"] = code
        if state == states.COMPLETE:
            job.own |= {
                "seats": (NodeAllocation(0, 0, 1, (0,)),),
                "exit_status": outcome.exit_status({3 << 8: "0"}, 1),
            }
        manager.end(job, state, TIME + 2)
    for core, state in enumerate(states.STARTED):
        job = add(manager, state, "sleep 600")
        job.own |= {"seats": (NodeAllocation(0, 0, 1, (core,)),), "starting-time": TIME + 1}
        manager.move(job, state)
    add(manager, "submitted", "echo $GREETING", after_any="8")
    add(manager, "array", "exit {{index}}", indexes=range(4, 6))
    add(manager, "lines", "true", indexes=range(2), lines=["true", "exit 6"])
    add(manager, "held", "true", hold=True)


def main():
    folder = Path(__file__).parent / f"format-{store_file.FORMAT}"
    shutil.rmtree(folder, ignore_errors=True)
    spools = Path(spool.folder_in(str(folder)))
    spools.mkdir(parents=True)
    store = Store(str(folder))
    output = b"from the past\n"
    Path(spool.path_of(str(spools), 2)).write_bytes(spool.HEADER.pack(spool.STDOUT, 0, len(output)) + output)

    rounds = Rounds(store)
    manager = JobManager(JobTable(store), SimpleNamespace(has_subscribers=False), rounds)
    Counts(manager, store, rounds)
    Waits(manager, store, rounds)
    add_jobs(manager)
    keys = StoredKeys(store)
    for path, entry in {("folder",): {}, ("folder", "answer"): b"42", ("link",): "folder.answer"}.items():
        keys.set(path, entry)
    keys.raise_version()
    rounds.finish()
    store.close()


if __name__ == "__main__":
    main()

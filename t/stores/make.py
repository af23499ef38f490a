"""Write t/stores/format-N for the present format: a state folder with a job in every state.

Run it once for each new format, and keep the older folders: t7105-upgrade.t opens them all. It uses the
broker's own tables, but no process, so nothing of the machine that it runs on gets in.
"""

import shutil
from pathlib import Path
from unittest.mock import Mock

from lwj.job import outcome, states, views
from lwj.job.totals import totals
from lwj.messages.launch import NodeAllocation
from lwj.output import spool
from lwj_broker.core.rounds import Rounds
from lwj_broker.job.feed import ChangeFeed
from lwj_broker.job.lifecycle import Lifecycle
from lwj_broker.job.model import STATES, Phase, Result
from lwj_broker.job.queries.counts import Counts
from lwj_broker.job.queries.unreported import Unreported
from lwj_broker.job.queries.waits import Waits
from lwj_broker.job.queue import JobQueue
from lwj_broker.job.retries import RetryPolicy
from lwj_broker.job.table import JobTable
from lwj_broker.kvs.stored import StoredKeys
from lwj_broker.storage import store_file
from lwj_broker.storage.store import Store

TIME = 1_700_000_000.0
ENVIRON = {"PATH": "/usr/bin:/bin", "GREETING": "hello"}


def add(lifecycle, name, line, phase=Phase.QUEUED, indexes=None, lines=None, **more):
    request = {"name": name, "cmdline": ["sh", "-c", line], "cwd": "/", "environ": ENVIRON, **more}
    fields = views.job_of(views.check_request(request))
    fields |= totals(fields) | {"create-time": TIME, "awaited": True}
    if indexes:
        fields["array"] = lifecycle.table.last_id + 1
    return lifecycle.table.get(lifecycle.add(fields, phase, indexes, lines).ids[0])


def dispatch(lifecycle, job, core=0):
    lifecycle.allocate(job, Phase.DISPATCHED, (NodeAllocation(0, 0, 1, (core,), ((1,),)),), ("box",), ("75",))


def add_jobs(lifecycle):
    add(lifecycle, "reserved", "true", Phase.RESERVED)
    retried = add(lifecycle, states.COMPLETE, "echo from the past; exit 3", retries=1)
    for code in (2, 3):
        dispatch(lifecycle, retried)
        lifecycle.start(retried, Phase.RUNNING, TIME + code, TIME + code)
        lifecycle.note(retried, "signalled", "SIGUSR1")
        result = Result(outcome.FAILED, code, states.COMPLETE, statuses={code << 8: "0"}, cpu_time=0.5)
        lifecycle.finish(retried, result, TIME + code + 1, TIME + code + 1)
    dispatch(lifecycle, missing := add(lifecycle, states.FAILED, "missing"))
    lifecycle.finish(missing, Result(outcome.FAILED, 127), None, TIME + 2)
    cancelled = add(lifecycle, states.CANCELLED, "true")
    lifecycle.end_unstarted(cancelled, outcome.CANCELLED, outcome.CANCELLED_BY_USER)
    for core, phase in enumerate(list(Phase)[Phase.DISPATCHED : Phase.DONE]):
        dispatch(lifecycle, job := add(lifecycle, STATES[phase], "sleep 600"), core)
        job.phase, job.attempt.starting_time = phase, TIME + 1
    add(lifecycle, "submitted", "echo $GREETING", after_any="8")
    add(lifecycle, "array", "exit {{index}}", indexes=range(4, 6))
    add(lifecycle, "lines", "true", indexes=range(2), lines=["true", "exit 6"])
    add(lifecycle, "held", "true", hold=True)


def main():
    folder = Path(__file__).parent / f"format-{store_file.FORMAT}"
    shutil.rmtree(folder, ignore_errors=True)
    spools = Path(spool.folder_in(str(folder)))
    spools.mkdir(parents=True)
    store = Store(str(folder))
    output = b"from the past\n"
    Path(spool.path_of(str(spools), 2)).write_bytes(spool.HEADER.pack(spool.STDOUT, 0, len(output)) + output)

    rounds = Rounds(store)
    table, queue, feed = JobTable(store), JobQueue(rounds), ChangeFeed(rounds)
    queue.gates, queue.shells = (), Mock()
    feed.observers = Counts(store).hear, Waits(table, store, rounds, Unreported(is_wanted=False)).hear
    rounds.steps = feed.publish, table.flush
    add_jobs(Lifecycle(table, queue, feed, RetryPolicy(queue, 0, is_resumable=True), rounds))
    keys = StoredKeys(store)
    for path, entry in {("folder",): {}, ("folder", "answer"): b"42", ("link",): "folder.answer"}.items():
        keys.set(path, entry)
    keys.raise_version()
    rounds.finish()
    store.close()


if __name__ == "__main__":
    main()

"""Getting a job's snapshot, on a host that does not share the folder in which it was made."""

from __future__ import annotations

import os
import tempfile

from lwj.isolated import python_command
from lwj.sweeps.snapshots import store
from lwj_shell.job import ShellJob

_fetching: dict[str, list[ShellJob]] = {}  # By folder, the jobs that wait for it.


def prepare(job: ShellJob) -> None:
    """A preparation. The copy is fetched once, by a process of its own, and later jobs find it."""
    original = job.fields["snapshot"]
    folder = original if os.path.isdir(original) else os.path.join(store.root(), *original.split("/")[-2:])
    if folder in _fetching:
        _fetching[folder].append(job)
    elif os.path.isdir(folder):
        _enter(job, folder)
    else:
        _fetch(job, folder)


def _fetch(job: ShellJob, folder: str) -> None:
    stderr = tempfile.TemporaryFile()  # noqa: SIM115

    def fetched(status: int) -> None:
        with stderr:
            stderr.seek(0)
            cause = stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
        for waiting in _fetching.pop(folder):
            if status:
                waiting.preparations.insert(0, lambda job: job.fail(f"cannot fetch the snapshot: {cause}"))
            else:
                waiting.preparations.insert(0, prepare)
            waiting.prepare()

    uri, job_id = job.node.configuration.uri, str(job.start_request.job)
    argv = python_command("lwj.sweeps.snapshots.transfer", uri, job_id, folder)
    job.node.children.spawn_helper(argv, os.environ, [(os.POSIX_SPAWN_DUP2, stderr.fileno(), 2)], fetched)
    _fetching[folder] = [job]


def _enter(job: ShellJob, folder: str) -> None:
    fields, original = job.fields, job.fields["snapshot"]
    if folder != original:
        fields["cwd"] = fields["cwd"].replace(original, folder)
        fields["cmdline"] = [word.replace(original, folder) for word in fields["cmdline"]]
        old, new = (os.fsencode(os.path.dirname(path)) for path in (original, folder))
        job.environ = {name: value.replace(old, new) for name, value in job.environ.items()}
    # A worker with its own environment has put its own folder there.
    if not fields["cwd"].startswith(folder):
        start = store.Manifest.unpack(store.manifest_path(folder).read_bytes()).start
        fields["cwd"] = os.path.normpath(os.path.join(folder, start))
    job.prepare()

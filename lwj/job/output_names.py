"""What `-O` and `-E` name: for each task and stream, a file or a key."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from lwj.job.templates import fill, values_of
from lwj.output import spool

KVS_SCHEME = "kvs://"
STDOUT_KEY, STDERR_KEY, LABEL_KEY = "output/files/stdout", "output/files/stderr", "output/labelio"
_KEYS_FOR_SPOOL = ("ntasks", "output-limit")
_KEYS_FOR_FILES = (
    *(*_KEYS_FOR_SPOOL, STDOUT_KEY, STDERR_KEY, LABEL_KEY, "cwd", "umask", "cmdline"),
    *("array", "array-index", "params", "submit-dir"),
    *("input.config", "create-time", "append-output"),  # These say whether a file may be emptied.
)


def has_files(job: Mapping[str, Any]) -> bool:
    return STDOUT_KEY in job or STDERR_KEY in job


def deciding_fields(job: Mapping[str, Any]) -> dict[str, Any]:
    """As little of a job as it takes to collect its output."""
    return {key: job[key] for key in (_KEYS_FOR_FILES if has_files(job) else _KEYS_FOR_SPOOL) if key in job}


def expand(job_id: int, job: Mapping[str, Any], tasks: Iterable[int]) -> Iterator[tuple[int, int, str, bool]]:
    """Each stream that is copied: its kind, its task, the copy's name, and whether other tasks share that."""
    values = ({"array": job.get("array")} if "array-index" in job else {}) | values_of(job)
    values |= {"id": job_id, "cmd": os.path.basename(fill(job["cmdline"][0], values))}
    stdout = job.get(STDOUT_KEY)
    templates = {spool.STDOUT: stdout, spool.STDERR: job.get(STDERR_KEY, stdout)}
    for task in tasks:
        for kind, template in templates.items():
            if template:
                shared = job["ntasks"] > 1 and "{{taskid}}" not in template
                yield kind, task, fill(template, values | {"taskid": task}), shared

"""sbatch."""

import os
import sys

from lwj.client import Client, connect
from lwj.errors import LwjError, quoted
from lwj.job import queries
from lwj.job.submitter import settings_files, submit
from lwj_slurm.jobs import Job
from lwj_slurm.options import Given, Syntax
from lwj_slurm.submitting import job, syntax
from lwj_slurm.submitting.script import Script

_SYNTAX = Syntax(
    "sbatch [OPTIONS] [SCRIPT [ARG...]]",
    f"{syntax.HONOURED} array,a= ignore-pbs no-requeue parsable requeue test-only wait,W wrap=",
    ignored=f"{syntax.IGNORED} batch= get-user-env? kill-on-invalid-dep= wait-all-nodes=",
    refused=syntax.REFUSED | {"export-file=": "use --export"},
)
_VARIABLES = {
    "SBATCH_ARRAY_INX": "array",
    "SBATCH_MEM_PER_NODE": "mem",
    "SBATCH_TIMELIMIT": "time",
    **{
        f"SBATCH_{name.upper().replace('-', '_')}": name
        for name in (
            *("account", "constraint", "container", "cpus-per-gpu", "distribution", "error", "export"),
            *(
                "gpus",
                "gpus-per-node",
                "gpus-per-task",
                "gpu-bind",
                "gres",
                "ignore-pbs",
                "input",
                "job-name",
            ),
            *("mem-per-cpu", "mem-per-gpu", "no-requeue", "open-mode", "output", "overcommit", "partition"),
            *("qos", "requeue", "reservation", "signal", "wait", "wckey"),
        )
    },
}


def main(argv: list[str]) -> int:
    given, script, arguments = _read(argv)
    array = given.read("array", job.Array.parse)
    with connect() as client:
        request = job.request(client, given, script, arguments, is_batch=True)
        with job.in_slurms_words("Batch job submission failed"):
            if "test-only" in given:
                return _try_out(client, request)
            reply = submit(client, request, array=array and array.id_set)
        if "quiet" not in given:
            for warning in reply["warnings"]:
                print(f"sbatch: warning: {warning}", file=sys.stderr)
            print(
                reply["first"] if "parsable" in given else f"Submitted batch job {reply['first']}", flush=True
            )
        return _wait(client, f"{reply['first']}-{reply['last']}") if "wait" in given else 0


def _read(argv: list[str]) -> tuple[Given, Script, list[str]]:
    """The command line overrides the variables, and those override the script's lines."""
    flags, operands = _SYNTAX.parse(argv)
    outside = syntax.merged(_SYNTAX.from_environ(_VARIABLES), flags)
    if "SBATCH_EXCLUSIVE" in os.environ:
        outside.setdefault("exclusive", "")
    if "wrap" in outside:
        if operands:
            raise LwjError(
                f"Script arguments not permitted with --wrap: {quoted(operands[0])}; leave one out"
            )
        script, name = Script(f"#!/bin/sh\n\n{outside.pop('wrap')}\n"), "wrap"
        given = outside
    else:
        script = Script.read(operands[0] if operands else None)
        name = os.path.basename(script.path) or "sbatch"
        given = syntax.merged(script.options(_SYNTAX, ignore_foreign="ignore-pbs" in outside), outside)
    given["job-name"] = given.get("job-name") or name
    given |= {"batch-flag": "1", "command": " ".join([script.path, *operands[1:]])}
    return given, script, operands[1:]


def _try_out(client: Client, request: dict[str, object]) -> int:
    request.pop("max_running", None)
    client.call("engine.plan", {"fields": request, "use_defaults": True, **settings_files(client.uri)})
    print("sbatch: the job would be accepted", file=sys.stderr)
    return 0


def _wait(client: Client, ids: str) -> int:
    """The highest exit code, where a job that did not exit by itself counts as 1."""
    if not queries.wait(client, {"ids": ids})["failed"]:
        return 0
    failures = map(Job, queries.listings(client, {"ids": ids, "failed": True}))
    return max((failure.status >> 8 or 1 for failure in failures), default=1)

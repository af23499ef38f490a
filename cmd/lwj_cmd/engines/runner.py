"""The command of an instance on an engine: it runs what was ordered there, and tells of it in a result log.

Given a folder, it reads `order` and writes `transcript` in it. In a pod it has the engine job in a variable,
and writes to the log.
"""

import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from lwj.attached import feeder
from lwj.attached.background_calls import call, signal_job, start
from lwj.client import connect
from lwj.engines import input_files, result_log
from lwj.engines.batch import ENGINE_JOB_FILE, RESULT_LOG_FILE, STOP_FILE
from lwj.engines.manifest import TERMINATION_BYTES, TERMINATION_LOG
from lwj.errors import LwjError
from lwj.host.allocation import ENGINE_JOB_VARIABLE, GIVEN_VARIABLES_VARIABLE
from lwj.host.signals import WARNING_SIGNALS, survive_warnings
from lwj.job import queries, states
from lwj.job.fields import RESULT, with_flag
from lwj.job.outcome import NEVER_RAN
from lwj.job.submitter import filtered_environ, submission
from lwj.messages.stdio import Record
from lwj.output import spool
from lwj.output.follower import Follower
from lwj_cmd.terminal import STDOUT, write

_LINE_BYTES = 1 << 18
_STOP_CHECK_SECONDS = 0.25
_LONGEST_BRIEF_VALUE = 200
_ENDING = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


class ResultLog(spool.Sink):
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._number = 0
        self._records: list[Record] = []
        self._size = 0

    def write(self, kind: int, task: int, data: bytes) -> None:
        self._records.append((kind, task, data))
        self._size += len(data) + spool.HEADER.size
        if self._size >= _LINE_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._records:
            self.tell(records=self._records)
            self._records, self._size = [], 0

    def tell(self, **entry: object) -> None:
        self._number += 1
        write(result_log.encode(self._number, entry), self._fd)

    def repeat_in_pod_status(self, result: dict[str, Any]) -> None:
        """The kubelet may rotate the log's last entry away, but it keeps a termination message."""
        line = result_log.encode(self._number, {"result": result})
        if len(line) > TERMINATION_BYTES:
            brief = {key: value for key, value in result.items() if len(str(value)) < _LONGEST_BRIEF_VALUE}
            line = result_log.encode(self._number, {"result": brief})
        with suppress(OSError):
            Path(TERMINATION_LOG).write_bytes(line)


def _take_input(folder: Path) -> None:
    """From now on, what the submitter forwards is this process's stdin."""
    reading, writing = os.pipe()
    os.dup2(reading, 0)
    os.close(reading)

    def copy() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING + WARNING_SIGNALS)
        with suppress(OSError), open(writing, "wb") as pipe:
            for data in input_files.take_all(folder):
                pipe.write(data)
                pipe.flush()

    start(copy)


def _pass_signals_on(uri: str, job_id: int, folder: Path | None) -> None:
    """Signals stay blocked: with a handler, one that this thread took would not wake the main one."""
    while signal.sigpending().isdisjoint(_ENDING):
        if warning := signal.sigtimedwait(WARNING_SIGNALS, _STOP_CHECK_SECONDS):
            with suppress(LwjError):  # The job may not be running.
                signal_job(uri, job_id, warning.si_signo)
        with suppress(OSError):
            if folder and STOP_FILE in os.listdir(folder):
                break
    call(uri, "stdio.interrupt", {"id": job_id, "number": int(signal.SIGTERM)})


def _run_job(
    request: dict[str, Any], index: int | None, folder: Path | None, out: ResultLog
) -> dict[str, Any]:
    # The job's own instance has applied the defaults, and with -S or on Kubernetes sends no environment.
    given = json.loads(os.environ.pop(GIVEN_VARIABLES_VARIABLE, "{}"))
    request = {"environ": filtered_environ() | given, "cwd": os.getcwd(), **request}
    if folder:  # The engine has passed it on, unless the node has its own.
        request["environ"].pop("TMPDIR", None)
    body = submission(request, array=None if index is None else str(index), use_defaults=False)
    signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING + WARNING_SIGNALS)
    client = connect()
    follower = Follower(client, submission=body, attached=True)
    start(lambda: _pass_signals_on(client.uri, follower.id, folder))
    if feeder.is_wanted(follower.job):
        feeder.start(client.uri, follower.id)
    has_run = False
    while follower.step(out):
        if not has_run and "running-time" in follower.job:
            has_run = True
            out.tell(running=follower.job["running-time"])
        out.flush()
    if follower.job["state"] not in states.ENDED:  # A follower does not stay for the epilog.
        queries.wait(client, {"ids": str(follower.id)})
        follower = Follower(client, follower.id, output=False)
    (row,) = client.call("job.results", {"jobs": {"ids": follower.id}}, repeatable=True)["rows"]
    if row["values"]:
        out.tell(values=row["values"])
    return {field.key: follower.job[field.key] for field in with_flag(RESULT) if field.key in follower.job}


def _run_command(request: dict[str, Any], folder: Path | None, out: ResultLog) -> dict[str, Any]:
    """The CMD of `lwj start --on`. The shell finds it, or says why not."""
    child = subprocess.Popen(
        ["/bin/sh", "-c", 'exec "$@"', "lwj start", *request["cmdline"]],
        cwd=request.get("cwd"),
        umask=request.get("umask", -1),
        stdin=None if request.get("stdin") else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    # A batch system's warning reaches the command by itself. In a pod, only the first process is signalled.
    for number in _ENDING if folder else _ENDING + WARNING_SIGNALS:
        signal.signal(number, lambda number, _: child.send_signal(number))
    out.tell(running=time.time())
    assert child.stdout and child.stderr
    kinds = {child.stdout.fileno(): spool.STDOUT, child.stderr.fileno(): spool.STDERR}
    # What the command leaves in the background may hold the pipes open, so its own end is what counts.
    while kinds:
        has_ended = child.poll() is not None
        for fd in select.select(list(kinds), [], [], 0 if has_ended else 0.1)[0]:
            if data := os.read(fd, 1 << 20):
                out.write(kinds[fd], 0, data)
            else:
                del kinds[fd]
        out.flush()
        if has_ended:
            break
    code = child.wait()
    return {"state": states.COMPLETE, "exit_code": code if code >= 0 else 128 - code}


def main(arguments: list[str]) -> int:
    survive_warnings()
    folder = Path(arguments[0]) if arguments else None
    if folder:
        engine_job = json.loads((folder / ENGINE_JOB_FILE).read_text())
        fd = os.open(folder / RESULT_LOG_FILE, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    else:
        engine_job, fd = json.loads(os.environ.pop(ENGINE_JOB_VARIABLE)), STDOUT
    out = ResultLog(fd)
    try:
        if engine_job["request"].get("stdin"):
            _take_input(folder or input_files.folder_in_pod(engine_job["tag"]))
        if engine_job["is_instance"]:
            result = _run_command(engine_job["request"], folder, out)
        else:
            result = _run_job(engine_job["request"], engine_job["index"], folder, out)
    except (LwjError, OSError) as error:
        result = {"state": states.FAILED, "exit_code": NEVER_RAN, "reason": str(error)}
    out.flush()
    out.tell(result=result)
    if not folder:
        out.repeat_in_pod_status(result)
    with suppress(OSError):  # A log is a pipe.
        os.fsync(fd)
    return int(result["exit_code"])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

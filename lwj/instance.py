"""Starting an instance: its options, and its broker's command line."""

from __future__ import annotations

import errno
import os

from lwj import wire
from lwj.errors import LwjError
from lwj.isolated import python_command
from lwj.kinds import Duration, Integer, Size, Text, Words
from lwj.options import Option

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

INSTANCE_OPTIONS = (
    Option("size", "start N ranks on this host", Integer(1, 1024), default=1),
    Option("cores", "cores of each rank; may be more than there are", Integer(1, 1 << 16)),
    Option("gpus", "GPUs of each rank: real ones, or with no driver, declared ones", Integer(0, 1 << 12)),
    Option("fake_gpus", "pretend that each rank has N GPUs; tasks reach no real one", Integer(1, 1 << 12)),
    Option("mem", "memory of each rank", Size()),
    Option("gpu_discovery", "a program that prints each rank's GPUs as JSON", Text("SCRIPT")),
    Option("state_dir", "keep the state in DIR, and resume what is there", Text("DIR")),
    Option("rm", "without --state-dir, remove even the results that nobody has seen", default=False),
    Option("no_sched", "start every job at once, and allocate nothing", default=False),
    Option("config", "read settings from FILE instead of the user's file", Text("FILE")),
    Option("setattr", "set an attribute on every rank", Words("NAME=VALUE"), letter="S", default=()),
)
WORKER_OPTIONS = (
    Option("name", "what to call the worker (default: its host's name)", Text("NAME")),
    Option("idle_timeout", "leave after so long without a job", Duration()),
    Option(
        "own_environment", "start tasks in this folder and environment, not the submitter's", default=False
    ),
)
BROKER_OPTIONS = (
    *INSTANCE_OPTIONS,
    Option("default", "be the default instance", default=False),
    Option("scratch", "remove the state at the end", default=False),
    Option("rank", "be this rank, below the broker that gave --parent-fd", Integer(1), default=0),
    Option("parent_fd", "the link to the parent rank", Integer()),
    Option("journal_dir", "where the job shell notes its starts", Text("DIR")),
    Option("restarted_in", "replace a broker that was started in DIR, and has died", Text("DIR")),
    Option("starter", "end when this process does; without one, leave the caller behind", Integer(1)),
    Option("batch_job", "end when this process of a batch system does", Integer(1)),
    Option("read_only", "show the state in DIR, and run nothing", Text("DIR")),
    Option("worker", "be the worker whose folder is DIR", Text("DIR")),
    Option("lock_fd", "the lock on that folder", Integer()),
    Option("end", "leave at this time, in epoch seconds", Duration()),
    *WORKER_OPTIONS,
    Option("ready_fd", "send one frame here: the outcome of starting", Integer()),
)
# How `lwj start` tells of jobs that it leaves. These words are looked for in an engine's log.
UNWAITED_FAILURES = "that nobody waited for failed"
UNRUN = "could not run in this instance"
_SILENCE: wire.Frame = (-1, 0, None)


def with_absolute_paths(given: dict[str, Any]) -> dict[str, Any]:
    paths: dict[str, str] = {
        name: os.path.realpath(given[name]) for name in ("state_dir", "config") if name in given
    }
    script = given.get("gpu_discovery")
    if script and os.path.exists(script):  # Otherwise it may be on the PATH.
        paths["gpu_discovery"] = os.path.abspath(script)
    return given | paths


def arguments(given: Mapping[str, Any]) -> list[str]:
    """The flags that would give these values. Names that are no options of the broker are left out."""
    flags = []
    for option in BROKER_OPTIONS:
        value = given.get(option.name)
        if value is True:
            flags.append(f"--{option.flag}")
        elif value is not None and value is not False:
            unit = "B" if isinstance(option.kind, Size) else ""
            values = value if isinstance(option.kind, Words) else [value]
            flags += [f"--{option.flag}={each}{unit}" for each in values]
    return flags


def broker_command(given: Mapping[str, Any]) -> list[str]:
    return python_command("lwj_broker", *arguments(given))


def start_broker(given: Mapping[str, Any]) -> dict[str, Any]:
    """Start a broker and wait until its instance is ready. Returns its `pid`, `rank` and `uri`."""
    from lwj.host.spawning import spawn_apart

    reading, writing = os.pipe()
    with open(reading, "rb") as from_broker:
        ready_fd = os.dup(writing)  # Reserves a number that is in use neither here nor there.
        try:
            pid = spawn_apart(broker_command({**given, "ready_fd": ready_fd}), {ready_fd: writing})
        finally:
            os.close(writing)
            os.close(ready_fd)
        reader = wire.FrameReader()
        reader.feed(from_broker.read())
    kind, _, payload = reader.next() or _SILENCE
    if kind == wire.REPLY and "starter" in given:
        return dict(payload)
    try:
        exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except ChildProcessError:  # The caller ignores SIGCHLD.
        exit_code = None
    if kind == wire.REPLY:
        return dict(payload)
    if kind == wire.ERROR:
        number, message = payload
        raise LwjError(message, number)
    raise _death(exit_code, given.get("state_dir"))


def _death(exit_code: int | None, state_dir: str | None) -> LwjError:
    """For a broker that could not say what was wrong: a library crashed it, say, or it was killed."""
    import signal

    if exit_code is None:
        how = "died"
    elif exit_code < 0 or exit_code > 128:  # A detached broker's parent reports a signal as a shell does.
        number = abs(exit_code) % 128
        how = f"got signal {number} ({signal.strsignal(number)})"
    else:
        how = f"exited with code {exit_code}"
    log = f"{state_dir}/broker.log"
    remedy = f"see {log}" if state_dir and os.path.exists(log) else "run lwj doctor"
    return LwjError(f"the broker {how} as it started; {remedy}", errno.EIO)

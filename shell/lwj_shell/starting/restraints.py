"""The submitter's `nice` and `ulimit`, where they differ from the shell's.

The shell cannot take these on for the moment of a spawn: it may never get its priority back, and a limit
could kill it. So such a job's tasks are forked, which other jobs do not pay for.
"""

from __future__ import annotations

import errno
import os
import resource
import signal
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from lwj.job.soft_limits import RESOURCES


class Restraints(NamedTuple):
    nicer_by: int
    limits: Mapping[int, tuple[int, int]]


def of_job(fields: Mapping[str, Any]) -> Restraints | None:
    """None if tasks may simply inherit. They get no better priority or hard limit than the shell has."""
    limits = {}
    for name, wanted in fields.get("soft-limits", {}).items():
        soft, hard = resource.getrlimit(RESOURCES[name])
        if hard != resource.RLIM_INFINITY and (wanted == resource.RLIM_INFINITY or wanted > hard):
            wanted = hard
        if wanted != soft:
            limits[RESOURCES[name]] = wanted, hard
    own_nice = os.nice(0)
    nicer_by = max(fields.get("nice", own_nice) - own_nice, 0)
    return Restraints(nicer_by, limits) if nicer_by or limits else None


def spawn(
    path: bytes | str,
    argv: list[Any],
    environ: Mapping[Any, Any],
    actions: Sequence[tuple[Any, ...]],
    ignored: Iterable[int],
    restraints: Restraints,
) -> int:
    """Do what `Children.spawn` asks of `posix_spawn`, and apply the restraints. Raises OSError."""
    reading, writing = os.pipe()
    with open(reading, "rb") as verdict, open(writing, "wb", buffering=0) as complaint:
        pid = os.fork()
        if pid == 0:
            try:
                _prepare(actions, ignored, restraints)
                os.execve(path, argv, environ)
            except OSError as error:
                complaint.write(bytes([error.errno or errno.EINVAL]))
            except MemoryError:
                complaint.write(bytes([errno.ENOMEM]))
            finally:
                os._exit(1)
        complaint.close()
        failure = verdict.read()  # A successful exec closes the child's end.
    if failure:
        os.waitpid(pid, 0)
        raise OSError(failure[0], os.strerror(failure[0]))
    return pid


def _prepare(actions: Sequence[tuple[Any, ...]], ignored: Iterable[int], restraints: Restraints) -> None:
    os.setsid()
    for kind, *operands in actions:
        if kind == os.POSIX_SPAWN_CLOSE:
            os.close(*operands)
            continue
        if kind == os.POSIX_SPAWN_OPEN:
            target, source = operands[0], os.open(*operands[1:])
        else:
            source, target = operands
        os.dup2(source, target)
        os.set_inheritable(target, True)  # dup2 does nothing where the two are one.
    for number in ignored:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.nice(restraints.nicer_by)
    for number, limits in restraints.limits.items():
        resource.setrlimit(number, limits)

"""A tag tells which job an orphan belongs to, even after it has left its session and cleared its environment.

A tag is a value of the soft limit RLIMIT_LOCKS, which Linux has not enforced since 2.4.25 and which
every descendant inherits. It holds a mark, the pid of the shell and a serial number, so the shells of
nested instances never use each other's tags. A helper shell has a block of its shell's serial numbers.
"""

from __future__ import annotations

import itertools
import os
import resource

from lwj_shell.tracking import processes

_RLIMIT_LOCKS = 10  # The resource module does not name it.
_MARK = 0x4C
_MARK_SHIFT, _PID_SHIFT, _HELPER_SHIFT = 56, 34, 29


def is_tag(value: int) -> bool:
    return value >> _MARK_SHIFT == _MARK


def shell_of(tag: int) -> int:
    """The pid of the shell whose tag this is."""
    return tag % (1 << _MARK_SHIFT) >> _PID_SHIFT


def tag_of(pid: int) -> int:
    """The process's soft limit, whether or not it is a tag."""
    try:
        return resource.prlimit(pid, _RLIMIT_LOCKS)[0]
    except OSError:  # It runs a setuid program, but its limits are still on show.
        words = processes.read(pid, "limits").partition(b"Max file locks")[2].split()
        return int(words[0]) if words and words[0].isdigit() else resource.RLIM_INFINITY


class Tags:
    def __init__(self, *, is_helper: bool) -> None:
        self.own, hard = resource.getrlimit(_RLIMIT_LOCKS)
        self.are_usable = hard == resource.RLIM_INFINITY  # Otherwise only sessions identify orphans.
        self._first = self.own + 1 if is_helper else _MARK << _MARK_SHIFT | os.getpid() << _PID_SHIFT
        self._serials = itertools.count(self._first)

    def of_helper(self, number: int) -> int:
        """A helper shell's own tag. The tags of its jobs follow it."""
        return self._first + (number << _HELPER_SHIFT)

    def new(self) -> int:
        return next(self._serials)

    def apply(self, tag: int) -> None:
        """Give `tag` to the processes that are spawned from now on; apply `own` again afterwards."""
        if self.are_usable:
            resource.setrlimit(_RLIMIT_LOCKS, (tag, resource.RLIM_INFINITY))

"""Starting a process in a session of its own, with no signal ignored or blocked.

`os.posix_spawn` can start a session only if Python was built against glibc 2.26 or later, and the builds of
conda and uv are not. So this calls the C library that is really there. One that is older still, as on
CentOS 7, gets a fork, which is what its own `posix_spawn` would do.
"""

from __future__ import annotations

import _signal
import errno
import os
from _operator import is_not
from ctypes import CDLL, byref, c_char, c_char_p, c_int
from itertools import compress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from ctypes import Array
    from typing import Any

    FileActions = Sequence[tuple[Any, ...]]  # As `os.posix_spawn` takes them.

_SETSIGDEF, _SETSIGMASK, _SETSID = 0x04, 0x08, 0x80
_MOST_ACTIONS_KEPT = 16
_Opaque = c_char * 512  # Room for any of the C library's structures that are used here.

_libc = CDLL(None)
_ADD_ACTION = {
    os.POSIX_SPAWN_OPEN: _libc.posix_spawn_file_actions_addopen,
    os.POSIX_SPAWN_CLOSE: _libc.posix_spawn_file_actions_addclose,
    os.POSIX_SPAWN_DUP2: _libc.posix_spawn_file_actions_adddup2,
}


class Spawner:
    """Make it once this process ignores all the signals that it is going to."""

    def __init__(self) -> None:
        # Ignoring is inherited: Python ignores SIGPIPE, and `nohup lwj start` SIGHUP.
        self._ignored = [
            each for each in _signal.valid_signals() if _signal.getsignal(each) == _signal.SIG_IGN
        ]
        self._variables = _Variables()
        self._command: object = None  # The latest, which `_c_command` is.
        self._actions: dict[object, Array[c_char]] = {}
        self._pid = c_int()
        self._pid_pointer = byref(self._pid)
        self._attributes = _Opaque()
        _libc.posix_spawnattr_init(self._attributes)
        _libc.posix_spawnattr_setsigdefault(self._attributes, signal_set(self._ignored))
        _libc.posix_spawnattr_setsigmask(self._attributes, signal_set([]))
        self.must_fork = bool(
            _libc.posix_spawnattr_setflags(self._attributes, _SETSIGDEF | _SETSIGMASK | _SETSID)
        )

    def spawn(
        self,
        path: bytes | str,
        argv: Sequence[bytes | str],
        environ: Mapping[bytes, bytes],
        actions: FileActions,
        before_exec: Callable[[], object] | None = None,
    ) -> int:
        """Returns the pid. `before_exec` runs in the child, at the price of a fork. Raises `OSError`."""
        if before_exec or self.must_fork:
            return self._fork(path, argv, environ, actions, before_exec)
        if (path, argv) != self._command:
            self._c_command = os.fsencode(path), _strings(list(map(os.fsencode, argv)))
            self._command = path, list(argv)
        c_path, words = self._c_command
        c_actions = self._actions.get(key := tuple(actions)) or self._prepare(key)
        variables = self._variables.of(environ)
        failure = _libc.posix_spawn(self._pid_pointer, c_path, c_actions, self._attributes, words, variables)
        if failure:
            raise OSError(failure, os.strerror(failure), path)
        return self._pid.value

    def _prepare(self, actions: tuple[tuple[Any, ...], ...]) -> Array[c_char]:
        """One job after another gets the same descriptors, so these are kept."""
        if len(self._actions) >= _MOST_ACTIONS_KEPT:
            _libc.posix_spawn_file_actions_destroy(self._actions.pop(next(iter(self._actions))))
        c_actions = _Opaque()
        _libc.posix_spawn_file_actions_init(c_actions)
        for kind, *operands in actions:
            if kind == os.POSIX_SPAWN_OPEN:
                operands[1] = os.fsencode(operands[1])
            if failure := _ADD_ACTION[kind](c_actions, *operands):
                _libc.posix_spawn_file_actions_destroy(c_actions)
                raise OSError(failure, os.strerror(failure))
        self._actions[actions] = c_actions
        return c_actions

    def _fork(
        self,
        path: bytes | str,
        argv: Sequence[bytes | str],
        environ: Mapping[bytes, bytes],
        actions: FileActions,
        before_exec: Callable[[], object] | None,
    ) -> int:
        import fcntl

        reading, writing = os.pipe()
        with open(reading, "rb") as from_child, open(writing, "wb") as to_parent:
            pid = os.fork()
            if pid == 0:
                try:
                    # Out of the way of the numbers that the actions are about to fill.
                    writing = fcntl.fcntl(writing, fcntl.F_DUPFD_CLOEXEC, _highest_descriptor(actions) + 1)
                    self._prepare_child(actions)
                    if before_exec:
                        before_exec()
                    os.execve(path, list(argv), environ)
                except OSError as error:
                    os.write(writing, bytes([error.errno or errno.EINVAL]))
                except (MemoryError, ValueError) as error:
                    os.write(
                        writing, bytes([errno.ENOMEM if isinstance(error, MemoryError) else errno.EINVAL])
                    )
                finally:
                    os._exit(1)
            to_parent.close()
            failure = from_child.read()  # A successful exec closes the child's end.
        if failure:
            os.waitpid(pid, 0)
            raise OSError(failure[0], os.strerror(failure[0]), path)
        return pid

    def _prepare_child(self, actions: FileActions) -> None:
        os.setsid()
        for kind, *operands in actions:
            if kind == os.POSIX_SPAWN_CLOSE:
                os.close(*operands)
                continue
            source, target = (
                (os.open(*operands[1:]), operands[0]) if kind == os.POSIX_SPAWN_OPEN else operands
            )
            os.dup2(source, target)
            os.set_inheritable(target, True)  # dup2 does nothing where the two are one.
        for number in self._ignored:
            _signal.signal(number, _signal.SIG_DFL)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, ())


class _Variables:
    """An environment as a C array. ctypes is slow to fill one, so only what changed is written again."""

    def __init__(self) -> None:
        self._names: list[bytes] = []
        self._values: list[bytes] = []
        self._array = _strings([])

    def of(self, environ: Mapping[bytes, bytes]) -> Array[c_char_p]:
        """Valid until the next call."""
        names, values = list(environ), list(environ.values())
        if names != self._names:
            self._array = _strings(list(map(b"=".join, environ.items())))
        else:
            for index in compress(range(len(names)), map(is_not, values, self._values)):
                _refuse_nul(values[index])
                self._array[index], self._values[index] = names[index] + b"=" + values[index], values[index]
        self._names, self._values = names, values
        return self._array


def spawn_apart(argv: list[str], handed: Mapping[int, int]) -> int:
    """Start a process that the terminal cannot reach. `handed` maps its descriptors to ours."""
    actions: list[tuple[Any, ...]] = [(os.POSIX_SPAWN_DUP2, ours, its) for its, ours in handed.items()]
    actions += [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]
    return Spawner().spawn(argv[0], argv, os.environb, actions)


def signal_set(numbers: Iterable[int]) -> object:
    """A `sigset_t`."""
    members = _Opaque()
    for number in numbers:
        _libc.sigaddset(members, int(number))
    return members


def _refuse_nul(text: bytes) -> None:
    if 0 in text:  # C would silently cut the string there.
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))


def _strings(items: list[bytes]) -> Array[c_char_p]:
    """A C array that ends with NULL."""
    _refuse_nul(b"".join(items))
    array = (c_char_p * (len(items) + 1))()
    array[:-1] = items  # type: ignore[assignment]
    return array


def _highest_descriptor(actions: FileActions) -> int:
    return max((action[2 if action[0] == os.POSIX_SPAWN_DUP2 else 1] for action in actions), default=0)

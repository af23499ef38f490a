"""Supervising a child: signals are passed on to it, and interrupt this process only where it asks."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from lwj.host.allocation import in_slurm_step
from lwj.host.signals import WARNING_SIGNALS
from lwj.job import outcome

_ENDING = {
    number
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGALRM)
    if signal.getsignal(number) != signal.SIG_IGN  # As SIGHUP is under nohup.
}
_RELAYED = _ENDING | set(WARNING_SIGNALS)
_SI_USER = 0  # The kernel's own codes are above it.


def be_stoppable_in_a_container() -> None:
    """The first process of a container gets no signal that it does not handle."""
    if os.getpid() == 1:
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def hold_signals() -> None:
    """Call this before the child is started, so that no signal for it is lost."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, _RELAYED | {signal.SIGCHLD})


def supervise(pid: int) -> tuple[int, bool]:
    """Wait for a child, passing signals on. Returns its exit code, and whether we were told to end."""
    heard = set()
    while not (reaped := os.waitpid(pid, os.WNOHANG))[0]:
        caught = signal.sigwaitinfo(_RELAYED | {signal.SIGCHLD})
        heard.add(caught.si_signo)
        if caught.si_signo != signal.SIGCHLD and not _reaches_the_child_too(caught):
            os.kill(pid, caught.si_signo)
    code = outcome.exit_code(reaped[1])
    while caught_late := signal.sigtimedwait(_RELAYED, 0):
        heard.add(caught_late.si_signo)
    if code == 0:
        heard.discard(signal.SIGINT)  # The child dealt with it, as an interpreter does.
    return code, bool(heard & _ENDING)


def _reaches_the_child_too(caught: signal.struct_siginfo) -> bool:
    if caught.si_signo in WARNING_SIGNALS:
        return in_slurm_step() and caught.si_pid == os.getppid()  # slurmstepd signals the whole step.
    # Keys typed at the terminal do. It is the code that tells them apart, for a signal from outside a
    # container names no sender either.
    return caught.si_signo in (signal.SIGINT, signal.SIGQUIT) and caught.si_code > _SI_USER


class Interrupted(Exception):  # noqa: N818
    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


@contextmanager
def interruptible() -> Iterator[None]:
    """Inside this, a signal that tells us to end raises `Interrupted`."""

    def interrupt(number: int, _: object) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING)
        raise Interrupted(number)

    for number in _ENDING:
        signal.signal(number, interrupt)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDING)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING)

"""Taking over from shells that died: whatever they left running is killed, and their journals are read."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable, Collection

from lwj.host.processes import boot_id
from lwj.messages.launch import Attempts, Configure, ShellId
from lwj_shell.log import log
from lwj_shell.recovery import journal
from lwj_shell.tracking import processes, tags

_Journals = dict[ShellId, Attempts | None]

_POLL_SECONDS = 0.005
_COMPLAIN_AFTER_SECONDS = 10


def identify(configuration: Configure) -> ShellId:
    pid = os.getpid()
    birth = processes.birth(pid)
    assert birth is not None
    path = f"{configuration.journal_dir}/starts.{pid}.{birth}"
    namespace = os.readlink("/proc/self/ns/pid")
    return ShellId(
        configuration.rank, os.uname().nodename, boot_id(), namespace, pid, birth, configuration.uri, path
    )


def take_over(own: ShellId, configuration: Configure) -> dict[int, Attempts | None]:
    """Returns `Hello.cleared`, once nothing is left of the predecessors that are within reach."""
    dead = [shell for shell in configuration.predecessors if _is_to_be_cleared(shell, own)]
    if not dead:
        return {}
    # One that is only out of touch could otherwise start more, after its journal has been read.
    _kill(lambda: [shell.pid for shell in dead if _lives(shell)])
    begun: _Journals = {}
    spared = {own.pid, configuration.broker_pid}
    # Their helper shells are among the leftovers, and may add to the journals until they are killed.
    while begun != (latest := {shell: journal.read(shell.journal) for shell in dead}):
        begun.update(latest)
        _kill(lambda: _freeze(lambda: _leftovers(begun, spared)))
    by_rank: dict[int, Attempts | None] = {}
    for shell, attempts in begun.items():  # After an upgrade, a rank may have had several.
        others = by_rank.get(shell.rank, ())
        by_rank[shell.rank] = None if attempts is None or others is None else others + attempts
    return by_rank


def colleagues(configuration: Configure) -> set[int]:
    """The processes that may be a shell's children, and must outlive it.

    A broker that it started has yet to read its last reports. If such a broker has died, the shells of the
    other ranks were left to it, and they end their own jobs.
    """
    return {configuration.broker_pid, *(shell.pid for shell in configuration.siblings if _lives(shell))}


def _is_to_be_cleared(shell: ShellId, own: ShellId) -> bool:
    if shell == own or (shell.boot, shell.namespace) != (own.boot, own.namespace):
        return False
    # A copy of a state folder names the shells of the original, which may be at work still.
    return os.path.dirname(shell.journal) == os.path.dirname(own.journal) or not _lives(shell)


def _lives(shell: ShellId) -> bool:
    return processes.birth(shell.pid) == shell.birth and processes.is_running(shell.pid)


def _leftovers(shells: _Journals, spared: Collection[int]) -> set[int]:
    """Descendants count too: the tasks of an instance that ran as a job have the tags of its own shell."""
    roots = [pid for pid in processes.all_pids() if pid not in spared and _is_left_by(pid, shells)]
    return {pid for pid in processes.with_descendants(roots, spared) if processes.is_running(pid)}


def _is_left_by(pid: int, shells: _Journals) -> bool:
    tag = tags.tag_of(pid)
    if tags.is_tag(tag):
        return any(tags.shell_of(tag) == shell.pid and _was_born_under(pid, shell) for shell in shells)
    # It may have reset its limits, and then only its environment identifies it.
    named = {uri: processes.job_named_by(pid, uri) for uri in {shell.uri for shell in shells}}
    return any(job == named[shell.uri] for shell, begun in shells.items() for job, _ in begun or ())


def _was_born_under(pid: int, shell: ShellId) -> bool:
    """Another shell may have got the same pid since, and its tasks the same tags."""
    birth, namesake = processes.birth(pid), processes.birth(shell.pid)
    if birth is None or birth < shell.birth:
        return False
    return namesake in (None, shell.birth) or birth < namesake


def _freeze(find: Callable[[], set[int]]) -> set[int]:
    """Stop them all before any is killed, or a parent's death could hide a child that it has just made."""
    stopped: set[int] = set()
    while new := find() - stopped:
        for pid in new:
            processes.send_signal(pid, signal.SIGSTOP)
        stopped |= new
    return stopped


def _kill(find: Callable[[], Collection[int]]) -> None:
    """Return once `find` finds nothing. A process that is stuck in a driver still has its GPU."""
    complain_at = time.monotonic() + _COMPLAIN_AFTER_SECONDS
    while pids := find():
        # Another user's, as under sudo, cannot be killed; it is waited for.
        for pid in pids:
            processes.send_signal(pid, signal.SIGKILL)
        while pids := list(filter(processes.is_running, pids)):
            time.sleep(_POLL_SECONDS)
            if time.monotonic() > complain_at:
                complain_at = float("inf")
                log(f"no job starts here until these processes have died: {pids}")

"""`python -m lwj_lua.plugins`: runs one job's plugins on one node, as its job shell orders."""

import ctypes
import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NoReturn

from lwj import wire
from lwj.client import Client
from lwj.errors import LwjError, printable
from lwj.host.signals import survive_warnings
from lwj.job import outcome
from lwj.messages import plugins as said
from lwj.messages.packing import Message, pack_messages, unpack_messages
from lwj_lua import process
from lwj_lua.interpreter import Interpreter
from lwj_lua.native import exported

EXIT_HOOK_TIMEOUT = 300  # Seconds. No job waits for `rexecd_exit`, so nobody would notice it loop.
_PR_SET_PDEATHSIG = 1


class ShellChannel:
    def __init__(self) -> None:
        self._socket = socket.socket(fileno=said.LINK_FD)
        self._socket.set_inheritable(False)
        self.before_waiting: Callable[[], object] = lambda: None

    def orders(self) -> Iterator[Any]:
        frames = wire.FrameReader()
        while data := self._socket.recv(1 << 16):
            frames.feed(data)
            while frame := frames.next():
                yield from unpack_messages(frame[2])
            self.before_waiting()

    def report(self, report: Message) -> None:
        self._socket.sendall(wire.frame(wire.ITEM, 0, pack_messages([report])))


class PluginHost:
    """Runs the hooks, and serves the parts of their `wreck` that Lua cannot."""

    def __init__(self, link: ShellChannel, job: said.LoadPlugins) -> None:
        self._link = link
        self._job = job
        self._first_task = sum(job.tasks_per_node[: job.node])
        self._environ = {os.fsdecode(name): os.fsdecode(value) for name, value in job.environ.items()}
        self._changes: dict[str, str | None] = {}
        self._has_ended = False
        self._lua = Interpreter()

    def start(self) -> None:
        job = self._job
        os.umask(job.umask)
        with suppress(OSError):  # The shell says so, when it comes to the tasks.
            os.chdir(job.cwd)
        services = exported(self, "getenv", "setenv", "log", "complain", "die")
        hooks = self._lua.call("plugins", "load", job._replace(additions=())._asdict(), services)
        self.run("rexecd_init")
        self._link.report(said.PluginSetup(None, self._changes))
        if "rexecd_task_init" in hooks:
            for local in range(len(job.additions)):
                self._set_up_task(local)

    def run(self, hook: str, **facts: int | None) -> None:
        self._lua.call("plugins", "run", hook, facts)
        process.flush_files()

    def serve_watchers(self) -> None:
        self._lua.call("plugins", "serve_until", said.LINK_FD)

    def task_exited(self, task: int, status: int) -> None:
        self.run("rexecd_task_exit", taskid=task - self._first_task, globalid=task, exit_status=status)

    def job_complete(self) -> None:
        self._has_ended = True
        signal.alarm(EXIT_HOOK_TIMEOUT)
        self.run("rexecd_exit")

    def getenv(self, name: str | None = None) -> dict[str, str] | str | None:
        return self._environ if name is None else self._environ.get(name)

    def setenv(self, name: str, value: str | None = None) -> None:
        if not name or "=" in name or "\0" in f"{name}{value}":
            raise ValueError(
                f"{name!r} cannot be set so: a name has no '=', and neither it nor a value a NUL"
            )
        self._changes[name] = value
        self._apply({name: value})

    def log(self, text: str) -> None:
        with Client(self._job.uri) as client:
            client.call("log.append", {"text": text, "source": f"lwj.{self._job.job}"})

    def complain(self, text: str, fatal: bool = False) -> None:
        if self._has_ended:  # The record is closed.
            with suppress(LwjError):
                self.log(text)
        else:
            self._link.report(said.PluginError(printable(text), fatal))

    def die(self, text: str) -> NoReturn:
        self.complain(text, fatal=True)
        _exit(1)

    def _apply(self, changes: dict[str, str | None]) -> None:
        self._environ = {name: text for name, text in (self._environ | changes).items() if text is not None}

    def _set_up_task(self, local: int) -> None:
        """Run the hook in a child, as wreck did, so that nothing that it sets reaches the next task."""
        if pid := os.fork():
            if status := os.waitpid(pid, 0)[1]:
                _exit(outcome.exit_code(status))
            return
        _die_with_parent()
        task, (cwd, cpus) = self._first_task + local, _place()
        self._apply(self._job.additions[local])
        self._changes = {}
        self.run("rexecd_task_init", taskid=local, globalid=task)
        new_cwd, new_cpus = _place()
        moves = new_cwd if new_cwd != cwd else None, new_cpus if new_cpus != cpus else None
        self._link.report(said.PluginSetup(task, self._changes, *moves))
        _exit(0)


def _place() -> tuple[str, tuple[int, ...]]:
    return os.readlink("/proc/self/cwd"), tuple(sorted(os.sched_getaffinity(0)))


def _die_with_parent() -> None:
    """A hook that loops would never see that the shell has gone."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def _exit(code: int) -> NoReturn:
    process.flush_files()
    os._exit(code)


def main() -> None:
    _die_with_parent()
    process.restore_signals()
    survive_warnings()
    link = ShellChannel()
    for order in link.orders():
        match order:
            case said.LoadPlugins():
                host = PluginHost(link, order)
                host.start()
                link.before_waiting = host.serve_watchers
                link.report(said.HooksDone())
            case said.TaskExited(task, status):
                host.task_exited(task, status)
            case said.TasksGone():
                host.run("rexecd_complete")
                link.report(said.HooksDone())
            case said.JobComplete():
                host.job_complete()
                break
    _exit(0)


if __name__ == "__main__":
    main()

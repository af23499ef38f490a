"""Commands that run on this rank outside any job. The client names each, and hanging up kills it.

exec.run {name, argv, cwd, umask, stdin}   A stream of (descriptor, bytes); then {code, and any error}.
exec.more {name}                           Ask for the next item, so that a slow reader holds CMD back.
exec.write {name, data}                    Answered once CMD has taken it; empty data closes stdin.
exec.signal {name, number}
"""

import errno
import os
import signal
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from typing import IO

import trio

from lwj.errors import LwjError, quoted
from lwj_broker.core.router import Request, handles

_EXIT_POLL_SECONDS = 0.005


class _Command:
    def __init__(self, request: Request, process: Popen[bytes]) -> None:
        self.request = request
        self.process = process
        self.stdin = process.stdin and _stream(process.stdin)
        self.credit = trio.Semaphore(1)
        self.scope = trio.CancelScope()

    def signal(self, number: int) -> None:
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)

    async def run(self) -> None:
        try:
            with self.scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._copy, 1, self.process.stdout)
                    nursery.start_soon(self._copy, 2, self.process.stderr)
                code = await self._exit()
                self.request.reply({"code": code if code >= 0 else 128 - code})
        finally:
            self.signal(signal.SIGKILL)
            if self.stdin:
                self.stdin.close()
        await self._exit()

    async def write(self, request: Request, data: bytes) -> None:
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError, trio.BusyResourceError):
            if self.stdin:
                await (self.stdin.send_all(data) if data else self.stdin.aclose())
        request.reply()

    async def _copy(self, descriptor: int, pipe: IO[bytes] | None) -> None:
        assert pipe
        async with _stream(pipe) as stream:
            async for data in stream:
                await self.credit.acquire()
                self.request.send((descriptor, data))

    async def _exit(self) -> int:
        """Its output has closed or it was killed, so it is nearly always there at once."""
        pause = _EXIT_POLL_SECONDS
        while (code := self.process.poll()) is None:
            await trio.sleep(pause)
            pause = min(2 * pause, 1)
        return code


def _stream(pipe: IO[bytes]) -> trio.lowlevel.FdStream:
    with pipe:
        return trio.lowlevel.FdStream(os.dup(pipe.fileno()))


class Commands:
    def __init__(self, uri: str, nursery: trio.Nursery) -> None:
        self._uri = uri
        self._nursery = nursery
        self._commands: dict[str, _Command] = {}

    @handles("exec.run")
    def run(
        self, request: Request, name: str, argv: list[str], cwd: str, umask: int = 0o22, stdin: bool = False
    ) -> dict[str, object] | None:
        if not argv or name in self._commands:
            raise LwjError(f"exec.run needs a command, and a name that is not in use; got {quoted(name)}")
        try:
            process = Popen(
                argv,
                cwd=cwd,
                env=os.environ | {"FLUX_URI": self._uri, "PWD": cwd},
                umask=umask,
                stdin=PIPE if stdin else DEVNULL,
                stdout=PIPE,
                stderr=PIPE,
                start_new_session=True,
            )
        except OSError as error:
            code = 127 if error.errno == errno.ENOENT else 126
            return {"code": code, "error": f"{error.filename or argv[0]}: {error.strerror}"}
        command = self._commands[name] = _Command(request, process)
        request.hold(lambda: self._commands.pop(name).scope.cancel())
        self._nursery.start_soon(command.run)
        return None

    # The command may have ended while one of the following was on its way.

    @handles("exec.more")
    def more(self, request: Request, name: str) -> None:
        if command := self._commands.get(name):
            command.credit.release()

    @handles("exec.write")
    def write(self, request: Request, name: str, data: bytes) -> None:
        if command := self._commands.get(name):
            request.hold()
            self._nursery.start_soon(command.write, request, data)

    @handles("exec.signal")
    def signal(self, request: Request, name: str, number: int) -> None:
        if command := self._commands.get(name):
            command.signal(number)

"""A rank's retired shells, made to look like a part of its current shell.

A shell imports some modules late, and an upgrade has replaced those. So a shell of another version gets no
start request, and ends with its last job. Until then it gets the orders about its jobs, and the current
shell's `Hello` speaks for it. If it dies, the current shell kills what it left, and only its jobs are lost.

On rank 0 it also goes on spooling the output of the jobs that ran elsewhere when it was retired, since only
it can tell which of their pieces are repeats.
"""

import socket
from collections.abc import Callable, Iterable
from typing import Any

import trio

from lwj.messages import launch, stdio
from lwj.messages.launch import Configure, Hello, ShellId, TakeOver, TookOver
from lwj.messages.packing import Message, frames_of
from lwj.resource.inventory import Inventory
from lwj_broker.core.rounds import Rounds
from lwj_broker.launch.retired_shell import Attempt, RetiredShell

_TICK_SECONDS = 0.5
# Shells of every version know these orders, and ignore one about a job that they do not have.
_FOR_ANY_SHELL = (
    launch.Revoke,
    launch.Signal,
    launch.SetWalltime,
    launch.FenceRelease,
    launch.Acknowledge,
    stdio.Follow,
    stdio.Unfollow,
    stdio.OutputTaken,
    stdio.CloseOutput,
    stdio.Resize,
)


class RetiredShells:
    def __init__(
        self,
        rounds: Rounds,
        connections: Iterable[socket.socket],
        tell_current: Callable[[Message], None],
        hear: Callable[[list[Any]], None],
    ) -> None:
        self._rounds = rounds
        self._tell_current = tell_current
        self._hear = hear
        self._has_resumed = False
        self._is_quitting = False
        self.shells = [RetiredShell(rounds, connection) for connection in connections]
        self.active_attempts: Callable[[], set[Attempt]] = set  # On rank 0, those of the whole instance.

    @property
    def ids(self) -> tuple[ShellId, ...]:
        return tuple(shell.id for shell in self.shells if shell.has_spoken)

    async def greet(self, nursery: trio.Nursery, configuration: Configure, inventory: Inventory) -> None:
        """Return when each has said what it holds, or has hung up."""
        for shell in list(self.shells):
            heard = trio.Event()
            nursery.start_soon(self._serve, shell, configuration, inventory, heard)
            with trio.move_on_after(configuration.silence):
                await heard.wait()
            if not heard.is_set():  # It is stuck, and the current shell will kill it.
                shell.channel.abort()
                await heard.wait()

    def divide_output(self, current: Hello) -> None:
        """Decide who spools the output of each job that runs elsewhere: whoever has begun to."""
        hellos = [current, *(shell.hello for shell in self.shells)]
        taken = {attempt for hello in hellos for attempt in (*hello.attempts, *(hello.collecting or ()))}
        for shell in self.shells:
            said = shell.hello.collecting
            shell.collecting = self.active_attempts() - taken if said is None else set(said)
            shell.jobs |= {job for job, _ in shell.collecting}

    def add_to(self, current: Hello) -> Hello:
        shells = self.shells
        return current._replace(
            shell=ShellId(*current.shell)._replace(retired=self.ids),
            attempts=(*current.attempts, *(attempt for shell in shells for attempt in shell.held)),
            queues=(*current.queues, *(queue for shell in shells for queue in shell.hello.queues)),
            fences=(*current.fences, *(fence for shell in shells for fence in shell.hello.fences)),
        )

    def resume(self) -> None:
        """Rank 0 has answered the current shell's `Hello`."""
        self._has_resumed = True
        for shell in self.shells:
            self._catch_up(shell)

    def relay(self, order: Any) -> bool:
        """Pass an order to the retired shells that it concerns. Returns whether it is theirs alone."""
        for shell in self.shells:
            if getattr(order, "job", None) not in shell.jobs:
                continue
            if isinstance(order, launch.StartRequest):
                shell.collecting.discard((order.job, order.attempt))  # A spool has one writer.
            elif isinstance(order, _FOR_ANY_SHELL):
                shell.post(order)
                if isinstance(order, launch.Acknowledge):
                    shell.held.discard(order)
            elif _has_streams(shell, order):
                shell.post(order)
                return True
        return False

    def translate(self, reports: list[Any]) -> list[Any]:
        """The current shell's reports, with each `TookOver` replaced by the answers of the dead shell."""
        translated = []
        for report in reports:
            if not isinstance(report, TookOver):
                translated.append(report)
            elif dead := next((shell for shell in self.shells if shell.id == report.shell), None):
                self.shells.remove(dead)
                translated += dead.answers_after_death(report.begun)
        return translated

    def beat(self) -> None:
        for shell in self.shells:
            shell.post()

    def quit(self, order: launch.Quit) -> None:
        self._is_quitting = True
        for shell in self.shells:
            if self._rounds.is_stalled:
                shell.channel.post_ahead(frames_of([order]))
            else:
                shell.post(order)

    def stand_by(self) -> None:
        for shell in self.shells:
            shell.stand_by()

    def abort(self) -> None:
        for shell in self.shells:
            shell.channel.abort()

    async def leave_nothing(self) -> bool:
        """Wait until all have gone, and tell whether they had ended their jobs."""
        for shell in list(self.shells):
            await shell.channel.closed.wait()
        return not any(shell.unanswered for shell in self.shells)

    async def _serve(
        self, shell: RetiredShell, configuration: Configure, inventory: Inventory, heard: trio.Event
    ) -> None:
        def on_reports() -> None:
            heard.set()
            self._catch_up(shell)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._dismiss_when_done, shell)
            await shell.run(configuration, inventory, on_reports)
            nursery.cancel_scope.cancel()
        if shell.has_spoken and not shell.is_dismissed:
            on_reports()
        else:
            self.shells.remove(shell)
            heard.set()

    def _catch_up(self, shell: RetiredShell) -> None:
        if self._has_resumed:
            self._hear(shell.take_reports())
            if shell.is_gone:
                self._tell_current(TakeOver(shell.id))
            self._rounds.wake()

    async def _dismiss_when_done(self, shell: RetiredShell) -> None:
        while not self._has_resumed or shell.held or shell.collecting & self.active_attempts():
            await trio.sleep(_TICK_SECONDS)
        if not self._is_quitting:
            shell.dismiss()


def _has_streams(shell: RetiredShell, order: Any) -> bool:
    if isinstance(order, stdio.Output):
        attempt = order.job, order.attempt
        return attempt in shell.held or attempt in shell.collecting
    return isinstance(order, stdio.Input) and any(job == order.job for job, _ in shell.held)

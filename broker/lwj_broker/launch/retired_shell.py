"""One retired shell: a job shell of another version, which an earlier broker left on this rank."""

import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lwj.job import outcome
from lwj.messages.launch import (
    Abort,
    Attempts,
    Configure,
    Ended,
    Goodbye,
    Hello,
    Quit,
    Revoked,
    ShellId,
    StandBy,
)
from lwj.messages.packing import Message, frames_of, unpack_messages
from lwj.resource.inventory import Inventory
from lwj_broker.core.channel import SocketChannel
from lwj_broker.core.rounds import Rounds

Attempt = tuple[int, int]


class RetiredShell:
    hello: Hello
    id: ShellId

    def __init__(self, rounds: Rounds, connection: socket.socket) -> None:
        self.channel = SocketChannel(rounds, connection)
        self.has_spoken = False
        self.is_dismissed = False
        self.jobs: set[int] = set()  # Those that it ever had a part in.
        self.held: set[Attempt] = set()  # Until they are acknowledged or revoked.
        self.unanswered: set[Attempt] = set()  # Until they have ended or are revoked.
        self.collecting: set[Attempt] = set()  # They run elsewhere, and it spools their output.
        self._reports: list[Any] = []
        self._is_standing_by = False

    @property
    def is_gone(self) -> bool:
        return self.channel.closed.is_set()

    def post(self, *orders: Message) -> None:
        if not (self.is_gone or self._is_standing_by):
            self.channel.post(frames_of(orders))

    def stand_by(self) -> None:
        self.post(StandBy())
        self._is_standing_by = True
        self.channel.close()

    async def run(
        self, configuration: Configure, inventory: Inventory, on_reports: Callable[[], object]
    ) -> None:
        """Return when it has hung up."""

        def on_frame(_kind: int, _tag: int, packed: Any) -> None:
            for report in unpack_messages(packed):
                if self.is_dismissed and isinstance(report, Hello):
                    self._end()
                elif isinstance(report, Hello):
                    self._meet(report)
                elif not isinstance(report, Goodbye):
                    self._reports.append(report)
            on_reports()

        self._configuration = configuration
        self.post(configuration, inventory)
        await self.channel.run(on_frame)

    def take_reports(self) -> list[Any]:
        reports, self._reports = self._reports, []
        for report in reports:
            if isinstance(report, Ended | Revoked):
                self.unanswered.discard((report.job, report.attempt))
            if isinstance(report, Revoked):
                self.held.discard(report)
        return reports

    def dismiss(self) -> None:
        """End a shell that holds nothing. Its second `Hello` shows that it has started every postscript."""
        self.is_dismissed = True
        self.post(self._configuration)

    def answers_after_death(self, begun: Attempts | None) -> list[Message]:
        """The reports that it will never make, given what its journal says that it had `begun`."""
        reason = f"the job shell of rank {self.id.rank} on {self.id.host} died"
        errors, now = (outcome.error_line(self.id.rank, reason),), time.time()
        unbegun = set() if begun is None else self.unanswered.difference(begun)
        reports: list[Message] = [Revoked(*attempt) for attempt in sorted(unbegun)]
        for attempt in sorted(self.unanswered - unbegun):
            lost = Ended(*attempt, {}, now, now, failed=True, reason=reason, errors=errors)
            reports += [Abort(*attempt), lost]
        return reports

    def _meet(self, hello: Hello) -> None:
        self.hello, self.id, self.has_spoken = hello, ShellId(*hello.shell), True
        self.held, self.unanswered = set(hello.attempts), set(hello.attempts)
        self.jobs = {job for job, _ in hello.attempts}

    def _end(self) -> None:
        # The store may name this shell still. An empty journal tells the next broker that nothing was lost.
        with suppress(OSError):
            os.truncate(self.id.journal, 0)
        if self.id.namespace == os.readlink("/proc/self/ns/pid"):
            # A shell that quits kills its descendants. This one started a broker, so the new shells are some.
            with suppress(ProcessLookupError):
                os.kill(self.id.pid, signal.SIGKILL)
        else:
            self.post(Quit())

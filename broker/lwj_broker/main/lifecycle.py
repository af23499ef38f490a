"""A broker's life, from joining the tree to leaving it."""

import os
import signal
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import ClassVar

import trio

from lwj.errors import LwjError
from lwj.host.processes import is_alive
from lwj.idset import IdSet
from lwj.messages.launch import ShellId
from lwj.resource.inventory import Inventory
from lwj_broker.clients.server import ClientServer
from lwj_broker.core.config import Config
from lwj_broker.core.lifetime import Lifetime
from lwj_broker.core.log import Log
from lwj_broker.core.rounds import Rounds
from lwj_broker.launch.launcher import Launcher
from lwj_broker.launch.shell_link import ShellLink
from lwj_broker.overlay.links import HUNG_UP, Links
from lwj_broker.overlay.membership import Membership
from lwj_broker.overlay.routing import Overlay, receives
from lwj_broker.overlay.wiring import Wiring
from lwj_broker.resource.discovery import discover

_TICK_SECONDS = 0.5
_JOIN_SECONDS = 300
_GOODBYE_SECONDS = 5
_STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGALRM)


@dataclass(eq=False)
class Broker:
    config: Config
    wiring: Wiring
    nursery: trio.Nursery
    log: Log
    rounds: Rounds
    lifetime: Lifetime
    overlay: Overlay
    links: Links
    membership: Membership
    shell: ShellLink
    launcher: Launcher
    server: ClientServer
    on_discovery: Sequence[Callable[[Inventory], object]] = ()
    on_quorum: Sequence[Callable[[], object]] = ()  # On rank 0, before any report or request is heard.
    on_ready: Sequence[Callable[[], object]] = ()
    before_leaving: Sequence[Callable[[], Awaitable[object]]] = ()
    former_shells: Sequence[ShellId] = ()  # On rank 0, those that an earlier broker gave start requests.
    is_ready: bool = False
    is_standing_by: bool = False
    signal_spread: ClassVar[float] = 2  # The end of an allocation signals all ranks within so many seconds.
    _joining_is_over: trio.Event = field(default_factory=trio.Event)

    async def run(self, tell_starter: Callable[[], None]) -> None:
        """Raises `LwjError` if the instance cannot be put together."""
        self.nursery.start_soon(self.rounds.run)
        self.nursery.start_soon(self._obey_signals)
        if self.config.rank:
            self.server.listen(self.nursery)  # Once it has joined, commands may be run here at any moment.
        inventory = await self._join()
        if self.wiring.bootstrap:
            self.wiring.bootstrap.close()  # Until now, a rank that fails has the launcher end the others.
        self.nursery.start_soon(self._serve_shell)
        if self.config.size > 1 or self.config.rank:
            self.nursery.start_soon(self.links.watch, self.config.silence, self.shell.beat)
        self.server.listen(self.nursery)
        self.server.opened.set()
        start = "restarted" if self.config.is_successor else "started"
        self.log.info(f"{start} on {inventory.host}, as process {os.getpid()}")
        for action in (*self.on_ready, tell_starter):
            action()
        await self._keep_watch()
        await (self._step_aside() if self.is_standing_by else self._leave())

    async def _join(self) -> Inventory:
        await self.links.open(self.nursery, self._neighbour_gone)
        try:
            inventory = discover(self.config)
        except LwjError as error:
            self.overlay.send([0], "join-failed", f"rank {self.config.rank}: {error}")
            await self.links.leave_parent()
            raise
        self.shell.inventory = inventory
        for action in self.on_discovery:
            action(inventory)
        self.membership.join(inventory)
        deadline = trio.current_time() + _JOIN_SECONDS
        while not self._joining_is_over.is_set():
            with trio.move_on_after(_TICK_SECONDS):
                await self._joining_is_over.wait()
            for rank, child in self.wiring.children.items():
                if not (self.is_ready or is_alive(child.pid)):
                    self.overlay.send([0], "join-failed", f"the broker of rank {rank} died as it started")
            if cause := self.lifetime.lost_owner:
                self._announce_leave(cause)
            if self.config.rank == 0 and trio.current_time() > deadline:
                absent = IdSet(set(range(self.config.size)) - self.membership.hosts.keys())
                self.lifetime.stop(f"ranks {absent} did not join in {_JOIN_SECONDS} s; check the network")
        if not self.is_ready:
            raise LwjError(self.lifetime.cause)
        return inventory

    def count_in(self, _: Inventory) -> None:
        if self.membership.has_quorum and not self.lifetime.stopping:
            for action in self.on_quorum:
                action()
            self._share_out_former_shells()
            self.overlay.send_down("ready")
            self._become_ready()

    def make_way(self) -> None:
        """End the default instance, so that a client who is connected starts the next."""
        self.server.withdraw()
        self.lifetime.is_making_way = True
        self.lifetime.stop("a less restricted submitter has come")

    def stop_joining(self) -> None:
        self._joining_is_over.set()

    @receives("join-failed")
    def _fail_to_join(self, reason: str) -> None:
        self.lifetime.stop(reason, failed=True)

    @receives("stop")
    def _stop(self) -> None:
        self.lifetime.stop("the instance has ended")

    @receives("ready")
    def _become_ready(self) -> None:
        self.is_ready = not self.lifetime.stopping
        self._joining_is_over.set()

    def _share_out_former_shells(self) -> None:
        """Each is left to its own rank, where it may be at work still. Rank 0 clears up after the rest."""
        for shell in self.former_shells:
            if self.wiring.children and 0 < shell.rank < self.config.size:
                self.overlay.send([shell.rank], "predecessor", *shell)
                self.shell.siblings += (shell,)
            else:
                self.shell.predecessors += (shell,)

    @receives("predecessor")
    def _note_predecessor(self, *members: object) -> None:
        self.shell.predecessors = (ShellId._make(members),)

    async def _keep_watch(self) -> None:
        last_busy = trio.current_time()
        while not self.lifetime.stopping:
            with suppress(OSError, LwjError):  # A full /tmp is no reason to kill jobs.
                self.server.listen(self.nursery)
            if cause := self.lifetime.lost_owner:
                self._announce_leave(cause)
            with trio.move_on_after(_TICK_SECONDS):
                await self.lifetime.stop_begun.wait()
            if self.lifetime.is_busy:
                last_busy = trio.current_time()
            elif self.config.is_default and self._has_idled(last_busy) and self.server.withdraw():
                self.lifetime.stop("it was idle")

    def _has_idled(self, last_busy: float) -> bool:
        unused_since = self.server.unused_since
        timeout: float = self.config.settings["instance.idle-timeout"]
        return unused_since is not None and trio.current_time() - max(last_busy, unused_since) >= timeout

    async def _leave(self) -> None:
        """The ranks end from the leaves up, so that every job's result still reaches the store."""
        for finish in self.before_leaving:
            await finish()
        (self.links.send_down_ahead if self.rounds.is_stalled else self.overlay.send_down)("stop")
        timeout = self.config.settings["jobs.kill-grace"] + self.config.silence
        if self.config.rank == 0 and self.overlay.links:
            self.shell.quit(linger=True)
            with trio.move_on_after(timeout):
                await self.links.children_gone()
        self.shell.quit()
        with trio.move_on_after(timeout):
            await self.shell.gone.wait()
            await self.links.children_gone()
        self._say_goodbye()
        self.rounds.finish()
        with trio.move_on_after(_GOODBYE_SECONDS):
            await self.links.leave_parent()
            await self.server.dismiss_clients(to_come_back=self.lifetime.is_making_way)
            self.shell.reap()
            while any(is_alive(child.pid) for child in self.wiring.children.values()):
                await trio.sleep(0.005)

    def _say_goodbye(self) -> None:
        """In the tree, hanging up says all."""

    async def _step_aside(self) -> None:
        """Go as if by a crash: the shell and the sockets stay, so tasks and clients wait for the next."""
        with trio.move_on_after(self.config.silence):
            await self.shell.gone.wait()
            await self.links.children_gone()

    async def _obey_signals(self) -> None:
        with trio.open_signal_receiver(*_STOP_SIGNALS) as numbers:
            async for number in numbers:
                if self.config.rank and self.is_ready:
                    # If rank 0 gets it too, none is lost: the instance ends.
                    with trio.move_on_after(self.signal_spread):
                        await self.lifetime.stop_begun.wait()
                self._announce_leave(f"it got {signal.Signals(number).name}")

    def _announce_leave(self, cause: str, *, failed: bool = False) -> None:
        """Stop without having been told to from above. To the rest of the instance, this rank is lost."""
        if self.config.rank and self.is_ready and not self.lifetime.stopping:
            reason = self.membership.lose(self.config.rank, os.uname().nodename, cause)
            self.launcher.leave(reason)
        self.lifetime.stop(cause, failed=failed)

    async def _serve_shell(self) -> None:
        await self.shell.run(lambda reports: self.launcher.hear(self.config.rank, reports))
        self._announce_leave("its job shell keeps dying", failed=True)

    def _neighbour_gone(self, rank: int, host: str, cause: str) -> None:
        if self.is_standing_by:
            return
        if rank == 0 and cause == HUNG_UP and self.config.is_replaceable:
            self.overlay.send_down("stand-by")
            self._stand_by()
        elif rank < self.config.rank:
            reason = f"it was cut off from rank {rank}: {cause}"
            self.overlay.send_down("cut-off", reason)
            self._be_cut_off(reason)
        elif self.lifetime.stopping:
            self.launcher.lose(rank, f"rank {rank} on {host} was stopped")
            self.membership.see_off(rank)
        elif not self.is_ready:
            self.overlay.send([0], "join-failed", f"rank {rank} on {host} failed to start: {cause}")
        else:
            self.launcher.lose(rank, self.membership.lose(rank, host, cause))

    @receives("stand-by")
    def _stand_by(self) -> None:
        """Rank 0's broker has died. Its successor will start new ones, which adopt the shells."""
        reason = "the broker of rank 0 has died"
        if self.lifetime.stopping:
            self._be_cut_off(reason)
        else:
            self.is_standing_by = True
            self.shell.stand_by()
            self.lifetime.stop(reason)

    @receives("cut-off")
    def _be_cut_off(self, reason: str) -> None:
        """Rank 0 will answer nothing more, and may soon run these jobs elsewhere."""
        self.shell.abort()
        self.lifetime.stop(reason, failed=True)

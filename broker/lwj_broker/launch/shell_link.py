"""The connection to this rank's job shell, and to each that replaces it. A round's orders go in one frame.

Every shell first says `Hello`. From a shell's death until rank 0 has answered that report of
the next, orders are dropped. So rank 0 knows that no start request from before its answer reaches the new
shell. The shell's further reports are kept back until that answer, by when the ranks above know what to
expect.

After an upgrade, `RetiredShells` takes the orders about the jobs that shells of other versions still run.
"""

import os
from collections.abc import Callable
from typing import Any

import trio

from lwj.host.backoff import Backoff
from lwj.host.processes import is_stopped
from lwj.messages.launch import Configure, Goodbye, Hello, Quit, ShellId, StandBy
from lwj.messages.packing import Message, frames_of, unpack_messages
from lwj.resource.inventory import Inventory
from lwj_broker.core.channel import SocketChannel
from lwj_broker.core.config import Config
from lwj_broker.core.log import Log
from lwj_broker.core.rounds import Rounds
from lwj_broker.launch import shell_process
from lwj_broker.launch.retired_shells import RetiredShells

_TICKS_PER_SILENCE = 10
_TICKS_TO_GIVE_UP = 8  # An instance that is ending waits no longer than the silence for the next shell.
_ORDERS_PER_FRAME = 64  # Each start request may carry an environment, and a frame's size is limited.


class ShellLink:
    inventory: Inventory

    def __init__(self, config: Config, rounds: Rounds, log: Log, shell: shell_process.ShellProcess) -> None:
        self._config = config
        self._rounds = rounds
        self._log = log
        self._shell = shell
        self._channel = SocketChannel(rounds, shell.connection)
        self._backoff = Backoff()
        # None while they are dropped. Rank 0 takes all that it sent a worker before its answer as lost.
        self._orders: list[Message] | None = None if config.is_worker else []
        self._kept_back: list[Any] = []
        self._hear: Callable[[list[Any]], None] = lambda reports: None
        self._has_spoken = False
        self.has_left_nothing = False
        self._quit: Quit | None = None
        self._is_cut_off = False
        self._accounted_for = trio.Event()
        self._has_met_a_shell = False
        self._is_configured = False
        self.retired = RetiredShells(rounds, shell.retired, self.tell, lambda reports: self._hear(reports))
        self.predecessors: tuple[ShellId, ...] = ()  # Whose tasks the next shell must see dead.
        self.siblings: tuple[ShellId, ...] = ()
        self.on_meeting: Callable[[ShellId], object] = lambda shell: None
        self.gone = trio.Event()

    @property
    def is_connected(self) -> bool:
        return not self._channel.closed.is_set()

    def tell(self, order: Message) -> None:
        if self.retired.shells and self._has_met_a_shell and self.retired.relay(order):
            return
        if self._orders is not None:
            if not self._orders:
                self._rounds.wake()
            self._orders.append(order)

    def resume(self) -> None:
        """Rank 0 has answered the shell's `Hello`."""
        self._accounted_for.set()
        were_dropped, self._orders = self._orders is None, self._orders or []
        self.retired.resume()
        if were_dropped and self._quit is not None:
            self.quit(linger=self._quit.linger)
        reports, self._kept_back = self._kept_back, []
        self._hear(reports)

    def quit(self, *, linger: bool = False) -> None:
        """End every job, even if the disk is too full for their results."""
        self._quit = Quit(linger)
        if self._has_met_a_shell:
            self.retired.quit(self._quit)
        if self._rounds.is_stalled:
            self._channel.post_ahead(frames_of([self._quit]))
        else:
            self.tell(self._quit)

    def beat(self) -> None:
        """Show the shell that this rank is still part of the instance."""
        self._post([])
        self.retired.beat()

    def abort(self) -> None:
        """Hang up for good, at which a shell that cannot be adopted kills its tasks at once."""
        self._is_cut_off = True
        self._accounted_for.set()
        self._channel.abort()
        self.retired.abort()

    def stand_by(self) -> None:
        """Hang up for good, but have the shell keep its tasks for the next broker."""
        self.flush()
        self._post([StandBy()])
        self._is_cut_off = True
        self._accounted_for.set()
        self._channel.close()
        self.retired.stand_by()

    def take_gpus(self, inventory: Inventory) -> None:
        self.inventory = inventory
        if self._is_configured:  # Otherwise the next shell gets it with its configuration.
            self._post([inventory])

    async def run(self, hear: Callable[[list[Any]], None]) -> None:
        """Return when the last shell has gone: it was told to, or they keep dying."""
        self._hear = hear
        async with trio.open_nursery() as nursery:
            await self.retired.greet(nursery, self._configuration_of_retired(), self.inventory)
            await self._serve_each()
            if not self._is_cut_off:
                self.retired.quit(Quit())
        self.gone.set()

    def reap(self) -> None:
        if self._shell.pid and self.gone.is_set():
            os.waitpid(self._shell.pid, 0)

    async def _serve_each(self) -> None:
        while True:
            await self._serve()
            if self._has_spoken:
                await self._accounted_for.wait()
            is_done = self._quit is not None and not self._quit.linger and self.has_left_nothing
            if self._is_cut_off or (is_done and await self.retired.leave_nothing()):
                break
            if not await self._replace():
                break

    async def _serve(self) -> None:
        def on_frame(_kind: int, _tag: int, packed: Any) -> None:
            reports = unpack_messages(packed)
            if not self._has_spoken:
                self._hear([self._meet(reports.pop(0))])  # Alone, for it decides how the others are taken.
            if self.retired.shells:
                reports = self.retired.translate(reports)
            if reports and isinstance(reports[-1], Goodbye):
                self.has_left_nothing = True
                reports.pop()
            if self._accounted_for.is_set():
                self._hear(reports)
            else:
                self._kept_back += reports
            self._rounds.wake()

        self._post([self._configuration(), self.inventory])
        self._is_configured = True
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._give_up_if_stuck)
            await self._channel.run(on_frame)
            nursery.cancel_scope.cancel()
        self._is_configured = False

    async def _give_up_if_stuck(self) -> None:
        """Its successor kills it. One that only waits, as for a file server, keeps its jobs."""
        ticks = 0  # Counting our own ticks, not seconds, lets a whole instance be suspended and go on.
        while ticks < _TICKS_TO_GIVE_UP:
            await trio.sleep(self._config.silence / _TICKS_PER_SILENCE)
            pid = self.predecessors[0].pid if self._has_spoken else self._shell.pid
            is_stuck = pid is None or is_stopped(pid)  # With no pid, an adopted one has yet to answer.
            ticks = ticks + 1 if is_stuck else 0
        self._log.error("the job shell does not answer, and is given up")
        self._channel.abort()

    def _meet(self, hello: Hello) -> Hello:
        """Returns the `Hello` of all this rank's shells."""
        self._has_spoken = True
        self._backoff.serves(trio.current_time())
        self.predecessors = (ShellId(*hello.shell),)
        if not self._has_met_a_shell:
            self._has_met_a_shell = True
            self.retired.divide_output(hello)
            if self._orders:
                self._orders = [order for order in self._orders if not self.retired.relay(order)]
            if self._quit is not None:
                self.retired.quit(self._quit)
        hello = self.retired.add_to(hello)
        self.on_meeting(ShellId(*hello.shell))
        return hello

    async def _replace(self) -> bool:
        if self._has_spoken:
            self._log.error("the job shell has died; starting another")
            self._orders, self._accounted_for = None, trio.Event()
        self._has_spoken = self.has_left_nothing = False
        self._shell = shell_process.dispose_of(self._shell)
        while (delay := self._backoff.delay(trio.current_time(), self._config.silence)) is not None:
            await trio.sleep(delay)
            if self._is_cut_off:
                break
            try:
                self._shell = shell_process.start(self._config.runtime_dir)
            except OSError as error:
                self._log.error(f"cannot start a job shell: {error.strerror}")
            else:
                self._channel = SocketChannel(self._rounds, self._shell.connection)
                return True
        return False

    def _configuration(self) -> Configure:
        config = self._config
        return Configure(
            rank=config.rank,
            uri=config.uri,
            state_dir=config.state_dir,
            runtime_dir=config.runtime_dir,
            journal_dir=config.journal_dir,
            address=config.address,
            kill_grace=config.settings["jobs.kill-grace"],
            silence=config.worker_timeout if config.is_worker else config.silence,
            broker_pid=os.getpid(),
            restart=config.restart,
            outlasts_brokers=bool(config.restart) and config.starter is None,
            scratch=() if config.resumable else config.passing_folders,
            keeps_results=config.keeps_results,
            predecessors=tuple(
                each for each in _one_by_one(self.predecessors) if each not in self.retired.ids
            ),
            siblings=_one_by_one(self.siblings),
            shells=config.settings["instance.shells"],
            is_worker=config.is_worker,
            lock_dir=config.lock_dir,
        )

    def _configuration_of_retired(self) -> Configure:
        """They take over from nobody, and the current shell may be their child."""
        current = self._configuration()
        return current._replace(predecessors=(), siblings=current.predecessors + current.siblings)

    def flush(self) -> None:
        # Until the shell has said what it holds, it may yet turn out to be leaving.
        if self._orders and self._has_spoken:
            for first in range(0, len(self._orders), _ORDERS_PER_FRAME):
                self._post(self._orders[first : first + _ORDERS_PER_FRAME])
            self._orders.clear()

    def _post(self, orders: list[Message]) -> None:
        if not (self._is_cut_off or self._channel.closed.is_set()):
            self._channel.post(frames_of(orders))


def _one_by_one(shells: tuple[ShellId, ...]) -> tuple[ShellId, ...]:
    return tuple(each for shell in shells for each in shell.with_retired())
